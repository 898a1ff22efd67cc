// What the programs in this folder share.
#define _GNU_SOURCE
#include <errno.h>
#include <glob.h>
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

// Returns once every thread of the recorder, which is the parent, has stopped.
static inline void stop_recorder(void) {
	char pattern[64];
	sprintf(pattern, "/proc/%d/task/*/stat", getppid());
	EXPECT(kill(getppid(), SIGSTOP) == 0);
	for (int running = 1; running; usleep(2000)) {
		glob_t threads;
		EXPECT(glob(pattern, 0, NULL, &threads) == 0);
		running = 0;
		for (size_t i = 0; i < threads.gl_pathc; i++) {
			char state = 'T';
			FILE *stat = fopen(threads.gl_pathv[i], "r");
			if (stat) EXPECT(fscanf(stat, "%*d (%*[^)]) %c", &state) != 0), fclose(stat);
			running |= state != 'T';
		}
		globfree(&threads);
	}
}

static inline void resume_recorder(void) { EXPECT(kill(getppid(), SIGCONT) == 0); }

static inline void reap(pid_t child) {
	int status;
	EXPECT(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}
