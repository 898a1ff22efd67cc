// What the programs in this folder share.
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define TRACED __attribute__((noipa))
#define EXPECT(condition) ((condition) ? (void)0 : (dprintf(2, "FAILED: line %d: %s\n", __LINE__, #condition), _exit(99)))

// With AWAIT_RECORDER set, the program sleeps here until its input ends, so that a recorder can attach first.
static inline void await_recorder(void) {
	char byte;
	if (!getenv("AWAIT_RECORDER")) return;
	unsetenv("AWAIT_RECORDER");
	dprintf(2, "waiting\n");
	EXPECT(read(0, &byte, 1) == 0);
}

static inline void reap(pid_t child) {
	int status;
	EXPECT(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}
