// Obeys one command for each line of its input (see obey), and checks all its own results.
// After each command it says on the standard error how many calls that made, and then "done".
#include "live.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#define _SDT_HAS_SEMAPHORES 1
#include <sys/sdt.h>

enum source { SPINNER, HANDLER, THREAD, CHILD, SOURCES };

static struct {
	long made;            // calls of work during this command
	long counting;        // whether the background calls work
	long inside;          // how many tasks may be about to
	long rounds[SOURCES]; // how often each has done so
} *shared;

static int stopping, bears_eintr;

TRACED long work(long n) { return 3 * n; }
TRACED long twice(long n) { return 2 * n; }
TRACED long larger(long a, long b) { return a > b ? a : b; }
TRACED long unused(long n) { return n * n + 7; }

// A thread in one of these is nearly always in the middle of the five bytes that a jump replaces.
char last_byte(long unused, const char *bytes, int n);
long raw_read(int fd, void *to, long n);
__asm__(".text\n"
        ".p2align 4; .type last_byte, @function; last_byte: .cfi_startproc\n"
        "mov %edx, %ecx; rep lodsb; movsbl %al, %eax; xor %edx, %edx; ret\n"
        ".cfi_endproc; .size last_byte, . - last_byte\n"
        ".p2align 4; .type raw_read, @function; raw_read: .cfi_startproc\n"
        "xor %eax, %eax; syscall; mov %rax, %rdx; mov %rdx, %rax; ret\n"
        ".cfi_endproc; .size raw_read, . - raw_read\n"
        ".p2align 4");

TRACED void calls(long n) {
	for (long i = 0; i < n; i++) EXPECT(work(i) == 3 * i);
	ADD(shared->made, n);
}

static void background_calls(enum source source, long n) {
	EXPECT(larger(twice(n), n) == 2 * n);
	ADD(shared->inside, 1);
	if (GET(shared->counting)) calls(n), ADD(shared->rounds[source], 1);
	ADD(shared->inside, -1);
}

TRACED void on_tick(int signal, siginfo_t *info, void *context) { background_calls(HANDLER, 2); }

static void *spinner(void *p) {
	char bytes[1024];
	for (int i = 0; i < COUNT(bytes); i++) bytes[i] = i % 101;
	mask(SIG_UNBLOCK, SIGALRM);
	for (; !GET(stopping); usleep(500)) {
		for (int n = COUNT(bytes) - 200; n < COUNT(bytes); n++)
			EXPECT(last_byte(0, bytes, n) == (n - 1) % 101 && larger(twice(n), 7) == 2 * n);
		background_calls(SPINNER, 1000);
	}
	return p;
}

static void *short_thread(void *p) { return background_calls(THREAD, 5), p; }

static void *churner(void *pause) {
	for (; !GET(stopping); usleep((long)pause)) {
		pthread_join(start(short_thread, NULL), NULL);
		pid_t child = fork();
		if (child == 0) background_calls(CHILD, 5), _exit(0);
		reap(child);
	}
	return NULL;
}

// The blocked threads get no signal with a handler, so none of their system calls may fail with EINTR.
static int wake[2], futex_word;

static long in_epoll_wait(void) {
	struct epoll_event event = {.events = EPOLLIN};
	int fd = epoll_create1(EPOLL_CLOEXEC);
	EXPECT(epoll_ctl(fd, EPOLL_CTL_ADD, wake[0], &event) == 0);
	long result = epoll_wait(fd, &event, 1, -1);
	close(fd);
	return result;
}

static long in_timed_wait(void) {
	sigset_t none;
	sigemptyset(&none);
	return sigtimedwait(&none, NULL, &(struct timespec){0, 50000000}) < 0 && errno != EAGAIN ? -1 : 0;
}

static long in_nanosleep(void) { return nanosleep(&(struct timespec){0, 50000000}, NULL); }
static long in_poll(void) { return poll(&(struct pollfd){wake[0], POLLIN}, 1, -1); }
static long in_read(void) { return read(wake[0], &(char){0}, 1); }
static long in_raw_read(void) { return (errno = -raw_read(wake[0], &(char){0}, 1)) > 0 ? -1 : 0; }
static long in_futex(void) { return syscall(SYS_futex, &futex_word, FUTEX_WAIT_PRIVATE, 0, NULL) && errno != EAGAIN ? -1 : 0; }

static long (*const waits[])(void) = {in_epoll_wait, in_timed_wait, in_nanosleep, in_poll, in_read, in_raw_read, in_futex};

static void *blocked(void *index) {
	long (*wait)(void) = waits[(long)index];
	while (!GET(stopping)) {
		if (wait() >= 0) EXPECT(GET(stopping) || wait == in_timed_wait || wait == in_nanosleep);
		else if (errno != EINTR || !bears_eintr) fail("wait number", (long)index, "it must not fail");
	}
	return NULL;
}

static pthread_t background[COUNT(waits) + 3];
static int running;

static void become_busy(long period) {
	mask(SIG_BLOCK, SIGALRM);
	EXPECT(pipe2(wake, O_CLOEXEC) == 0);
	for (long i = 0; i < COUNT(waits); i++) background[running++] = start(blocked, (void *)i);
	background[running++] = start(spinner, NULL);
	background[running++] = start(spinner, NULL);
	background[running++] = start(churner, (void *)(2000 + 4 * period));
	handle(SIGALRM, on_tick, 0);
	set_alarm(period, period);
}

static int lifeline[2];
static pid_t children[64];
static int born;

// Ends the threads and the children.
static void wind_down(void) {
	if (running) {
		set_alarm(0, 0);
		signal(SIGALRM, SIG_IGN);
		SET(stopping, 1);
		SET(futex_word, 1);
		syscall(SYS_futex, &futex_word, FUTEX_WAKE_PRIVATE, 1);
		EXPECT(write(wake[1], "wake up", 7) == 7); // more than the readers take
	}
	while (running) pthread_join(background[--running], NULL);
	if (born) close(lifeline[1]);
	while (born) reap(children[--born]);
}

// Lets the background call work, at least n times in all and a few times from each source.
static void count(long n) {
	memset(shared->rounds, 0, sizeof shared->rounds);
	SET(shared->counting, 1);
	for (int source = 0; source < SOURCES; source++)
		while (GET(shared->rounds[source]) < 3) usleep(1000);
	while (GET(shared->made) < n) calls(1000);
	SET(shared->counting, 0);
	while (GET(shared->inside)) usleep(1000);
}

static void *five_calls(void *p) { return calls(5), p; }

TRACED void on_raised(int signal, siginfo_t *info, void *context) { calls(1); }

// The child makes n calls, and then lives as long as this program.
static void fork_child(long n) {
	int ready[2];
	EXPECT(pipe(ready) == 0 && (born || pipe(lifeline) == 0) && born < COUNT(children));
	pid_t child = children[born++] = fork();
	if (child == 0) {
		close(lifeline[1]);
		if (n) calls(n);
		close(ready[1]);
		EXPECT(read(lifeline[0], &(char){0}, 1) == 0 && twice(4) == 8);
		_exit(0);
	}
	close(ready[1]);
	EXPECT(child > 0 && read(ready[0], &(char){0}, 1) == 0);
	close(ready[0]);
	dprintf(2, "child %d\n", child);
}

static void *library;

static void *load(void *path) {
	Dl_info info;
	EXPECT((library = dlopen(path, RTLD_NOW)));
	long (*enter)(long) = dlsym(library, "enter");
	EXPECT(dladdr(enter, &info));
	dprintf(1, "%ld\n", enter(10));
	dprintf(2, "loaded at %p\n", info.dli_fbase);
	return NULL;
}

static void *load_without_signals(void *path) {
	sigset_t all;
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, NULL);
	return load(path);
}

// Maps every free page within 3 GiB of the program.
static void crowd(void) {
	static char text[1 << 16];
	unsigned long middle = (unsigned long)work & -4096, from = middle - (3UL << 30), to = middle + (3UL << 30);
	FILE *maps = fopen("/proc/self/maps", "r");
	EXPECT(maps && fread(text, 1, sizeof text - 1, maps) > 0);
	for (char *line = strtok(text, "\n"); line && from < to; line = strtok(NULL, "\n")) {
		unsigned long low = strtoul(line, &line, 16), high = strtoul(line + 1, NULL, 16);
		if (low > to) low = to;
		if (low > from)
			EXPECT(mmap((void *)from, low - from, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == (void *)from);
		if (high > from) from = high;
	}
	fclose(maps);
}

static void *leak(void *p) {
	void *volatile lost = malloc(77);
	return lost = NULL;
}

// The recorder is more careful with a program that may confine itself, so most tests do without this.
#ifdef CONFINED
// Makes a system call whose number and two arguments come from the input, so the code does not tell what it does.
static void hidden_call(char *text) {
	long number = strtol(text, &text, 0), first = strtol(text, &text, 0);
	EXPECT(syscall(number, first, strtol(text, NULL, 0), 0L, 0L, 0L) >= 0);
}

// Has the process killed at one system call.
static void forbid(int call) {
	static volatile long hidden = SYS_seccomp;
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	EXPECT(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	EXPECT(syscall(hidden, SECCOMP_SET_MODE_FILTER, 0, &(struct sock_fprog){COUNT(rules), rules}) == 0);
}
#endif

unsigned short server_asked_semaphore __attribute__((section(".probes")));

TRACED void mark(long n) {
	if (GET(server_asked_semaphore)) DTRACE_PROBE1(server, asked, n);
	dprintf(2, "semaphore %d\n", GET(server_asked_semaphore));
}

static void obey(const char *command, char *argument, char **argv) {
	long n = atol(argument);
#define IS(word) (strcmp(command, word) == 0)
	if (IS("call")) calls(n);
	else if (IS("busy")) become_busy(n); // with a signal every n microseconds
	else if (IS("bear-eintr")) bears_eintr = 1;
	else if (IS("count")) count(n);
	else if (IS("threads")) while (n--) pthread_join(start(five_calls, NULL), NULL);
	else if (IS("signals")) for (handle(SIGUSR1, on_raised, 0); n--;) raise(SIGUSR1);
	else if (IS("fork")) fork_child(n);
	else if (IS("load")) load(argument);
	else if (IS("load-in-thread")) pthread_join(start(load_without_signals, argument), NULL);
	else if (IS("unload")) EXPECT(dlclose(library) == 0);
	else if (IS("exec")) wind_down(), execv(argv[0], argv), EXPECT(!"exec");
	else if (IS("getppid")) while (n--) EXPECT(getppid() > 0);
#ifdef CONFINED
	else if (IS("syscall")) hidden_call(argument);
	else if (IS("forbid")) forbid(n);
#endif
	else if (IS("mark")) mark(n);
	else if (IS("close-all")) closefrom(3);
	else if (IS("crowd")) crowd();
	else if (IS("leak")) pthread_join(start(leak, NULL), NULL);
	else if (IS("mdwe")) dprintf(2, "mdwe gives %d\n", prctl(65 /* PR_SET_MDWE */, 1L /* PR_MDWE_REFUSE_EXEC_GAIN */, 0L, 0L, 0L));
	else EXPECT(!"a known command");
	dprintf(1, "%s\n", command);
}

// It reads no further than the line, since the rest may be for the program after an exec.
static int read_line(char *line, int size) {
	for (int i = 0; i < size; i++) {
		long got = read(0, line + i, 1);
		EXPECT(got >= 0);
		if (got == 0) return 0;
		if (line[i] == '\n') return line[i] = 0, 1;
	}
	EXPECT(!"a short line");
}

int main(int argc, char **argv) {
	char line[4096];
	shared = shared_page();
	dprintf(1, "started\n");
	dprintf(2, "pid %d\ndone\n", getpid());
	while (read_line(line, sizeof line)) {
		char *argument = strchrnul(line, ' ');
		if (*argument) *argument++ = 0;
		SET(shared->made, 0);
		obey(line, argument, argv);
		dprintf(2, "made %ld calls of work\ndone\n", GET(shared->made));
	}
	wind_down();
	dprintf(1, "ended\n");
}
