// Throws from a signal handler, for faults at the very start and end of functions.
// It needs -fnon-call-exceptions.
#include <csignal>
#include <cstdio>

#define KEEP __attribute__((noipa))

KEEP long load(long *p) { return *p + 1000; }
KEEP long divide(long a, long b) { return a / b; }

KEEP int catch_own(volatile long *p) {
	try {
		*p = 1;
	} catch (int) {
		return 1;
	}
	return 0;
}

int main() {
	struct sigaction action = {};
	action.sa_handler = [](int signal) { throw signal; };
	action.sa_flags = SA_NODEFER;
	sigaction(SIGSEGV, &action, nullptr);
	sigaction(SIGFPE, &action, nullptr);

	int caught = catch_own(nullptr);
	try {
		load(nullptr);
	} catch (int) {
		caught++;
	}
	try {
		divide(1, 0);
	} catch (int) {
		caught++;
	}
	printf("caught %d\n", caught);
}
