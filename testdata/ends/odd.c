// Unusual ways to go on in a function or to leave it. Those named t_* are traced.
#define _GNU_SOURCE
#include <sched.h>
#include <spawn.h>
#include <sys/wait.h>

#include "clock.h"

static void *saved[5];

WHOLE void t_bails(int ms) { nap(ms); __builtin_longjmp(saved, 1); }

WHOLE int t_catches(int n) {
	if (__builtin_setjmp(saved))
		return n * 3;
	t_bails(1);
	return -1;
}

#ifndef __clang__
WHOLE void t_calls(void (*f)(void)) { f(); __asm__ volatile(""); }

WHOLE int t_nests(int n) {
	__label__ out;
	void leave(void) { goto out; }
	t_calls(leave);
	return -1;
out:
	return n + 5;
}
#endif

WHOLE int t_machine(const char *code) {
	static const void *const steps[] = {&&stop, &&add, &&square};
	int sum = 0;
	goto *steps[*code++ - 'a'];
add:
	sum += 3;
	goto *steps[*code++ - 'a'];
square:
	sum *= sum;
	goto *steps[*code++ - 'a'];
stop:
	return sum;
}

WHOLE int t_child(void *arg) { nap(1); return 4 + (arg != 0); }

WHOLE int t_starts(void) {
	_Alignas(16) char stack[1 << 16]; // among the parent's frames
	char *argv[] = {"true", 0};
	int status, pid = clone(t_child, stack + sizeof stack, SIGCHLD, 0);
	waitpid(pid, &status, 0);
	if (posix_spawn(&pid, "/bin/true", 0, 0, argv, argv + 1) == 0)
		waitpid(pid, 0, 0);
	return WEXITSTATUS(status);
}

const char *volatile code = "bbcba";

int main(void) {
	int sum = t_catches(2) + t_machine(code) + t_starts();
#ifndef __clang__
	sum += t_nests(1) - 6;
#endif
	return sum != 49;
}
