// Calls the functions of cases.S that its arguments name, as in: twice 4 tiny 1
// For each it prints the result, a bar, and what the hooks logged.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unwind.h>

extern char whence_at[], __executable_start[];
static long hook_log[1024];
long *log_end;

static _Unwind_Reason_Code go_on(int version, _Unwind_Action actions, _Unwind_Exception_Class class,
                                 struct _Unwind_Exception *e, struct _Unwind_Context *context, void *arg) {
	return _URC_NO_REASON;
}

// The landing pad gets the exception's address, whose low bits are then known.
long unwind_if(long wanted) {
	static struct _Unwind_Exception exception __attribute__((aligned(4096)));
	if (wanted)
		_Unwind_ForcedUnwind(&exception, go_on, NULL);
	return 20;
}

int main(int argc, char **argv) {
	for (int i = 1; i + 1 < argc; i += 2) {
		long (*f)(long, void *) = dlsym(RTLD_DEFAULT, argv[i]);
		log_end = hook_log;
		long result = f(atol(argv[i + 1]), *(void **)whence_at);
		printf("%ld|", result & 0xfff);
		for (long *hit = hook_log; hit < log_end; hit += 2)
			printf(" %ld %lu", hit[0], hit[1] - (unsigned long)__executable_start);
		printf("\n");
		fflush(stdout);
	}
}
