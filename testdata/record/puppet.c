// Does what its arguments say, one word after the other. With -DLATE it can
// also load libraries and exec programs.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

static char **word;
static long serial;
static volatile int stop;

// Each call has its own number, which it returns.
KEEP long work(long n) { return n; }

KEEP void *calls(void *count) {
	for (long i = 0; i < (long)count; i++)
		work(__atomic_add_fetch(&serial, 1, __ATOMIC_RELAXED));
	return NULL;
}

static long number(void) { return atol(*word++); }

static void line(void) {
	char c;
	while (read(0, &c, 1) == 1 && c != '\n') {}
}

static void threads(long n, void *(*run)(void *), void *arg) {
	pthread_t t[n];
	for (long i = 0; i < n; i++)
		if (pthread_create(&t[i], NULL, run, arg)) abort();
	for (long i = 0; i < n; i++) pthread_join(t[i], NULL);
}

static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;

static void *gated(void *count) {
	pthread_mutex_lock(&gate);
	pthread_mutex_unlock(&gate);
	return calls(count);
}

// Threads are born without pause until a line comes. They stay, and make their
// calls only after that line, so the number of calls is known.
static void *breed(void *unused) {
	enum { MOST = 400 };
	static pthread_t t[MOST];
	long n = 0;
	for (; !stop && n < MOST; n++) {
		if (pthread_create(&t[n], NULL, gated, (void *)5)) abort();
		usleep(1000);
	}
	while (n--) pthread_join(t[n], NULL);
	return unused;
}

// Parent and child take turns on one CPU, which invites the kernel to swap their events.
static void children(long n) {
	cpu_set_t one;
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	sched_setaffinity(0, sizeof one, &one);
	for (long i = 0; i < n; i++) {
		pid_t child = fork();
		if (child == 0) {
			work(-1);
			_exit(0);
		}
		waitpid(child, NULL, 0);
		work(-2);
	}
}

// Moves to another CPU, and so to another ring.
static void hop(void) {
	cpu_set_t one;
	CPU_ZERO(&one);
	CPU_SET((sched_getcpu() + 1) % sysconf(_SC_NPROCESSORS_ONLN), &one);
	sched_setaffinity(0, sizeof one, &one);
}

#ifdef LATE
static void *load(void *path) {
	void *lib = dlopen(path, RTLD_NOW);
	if (!lib) abort();
	((int (*)(int))dlsym(lib, "enter"))(3);
	dlclose(lib);
	return NULL;
}

static void *load_blocked(void *path) {
	sigset_t all;
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, NULL);
	return load(path);
}
#endif

static void *obey(void *unused) {
	while (*word) {
		const char *w = *word++;
		if (!strcmp(w, "call")) calls((void *)number());
		else if (!strcmp(w, "threads")) {
			long n = number();
			threads(n, calls, (void *)number());
		} else if (!strcmp(w, "say")) puts(*word++);
		else if (!strcmp(w, "pid")) printf("pid %d.\n", getpid());
		else if (!strcmp(w, "uid")) printf("uid %d\n", getuid());
		else if (!strcmp(w, "total")) printf("total %ld\n", serial);
		else if (!strcmp(w, "wait")) line();
		else if (!strcmp(w, "sleep")) usleep(number() * 1000);
		else if (!strcmp(w, "exit")) exit(number());
		else if (!strcmp(w, "_exit")) _exit(number());
		else if (!strcmp(w, "raise")) raise(number());
		else if (!strcmp(w, "ignore")) signal(number(), SIG_IGN);
		else if (!strcmp(w, "children")) children(number());
		else if (!strcmp(w, "hop")) hop();
		else if (!strcmp(w, "tick")) {
			for (long n = number(); n > 0; n--, usleep(1000)) calls((void *)1);
		} else if (!strcmp(w, "surroundings")) {
			struct rlimit files;
			getrlimit(RLIMIT_NOFILE, &files);
			printf("files %ld %ld, SIGINT %s, open:", (long)files.rlim_cur, (long)files.rlim_max,
			       signal(SIGINT, SIG_DFL) == SIG_IGN ? "ignored" : "default");
			for (int fd = 0; fd < 256; fd++)
				if (fcntl(fd, F_GETFD) >= 0) printf(" %d", fd);
			puts("");
		} else if (!strcmp(w, "fork")) { // the child obeys the rest
			int status;
			if (fork() > 0) wait(&status), exit(WEXITSTATUS(status));
		} else if (!strcmp(w, "detach")) { // the same, but the parent does not wait
			if (fork() > 0) exit(0);
		} else if (!strcmp(w, "abdicate")) { // another thread obeys the rest
			pthread_t t;
			pthread_create(&t, NULL, obey, NULL);
			pthread_exit(NULL);
		} else if (!strcmp(w, "breed")) {
			pthread_t t;
			pthread_mutex_lock(&gate);
			pthread_create(&t, NULL, breed, NULL);
			puts("breeding");
			line();
			stop = 1;
			pthread_mutex_unlock(&gate);
			pthread_join(t, NULL);
#ifdef LATE
		} else if (!strcmp(w, "load")) load(*word++);
		else if (!strcmp(w, "load-blocked")) threads(1, load_blocked, *word++);
		else if (!strcmp(w, "reload")) {
			for (long n = number(); n > 0; n--) load(*word);
			word++;
		} else if (!strcmp(w, "exec")) {
			execv(*word, word);
			abort();
#endif
		} else abort();
	}
	return unused;
}

int main(int argc, char **argv) {
	setvbuf(stdout, NULL, _IOLBF, 0);
	word = argv + (argc > 0);
	obey(NULL);
	return 0;
}
