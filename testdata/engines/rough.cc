// Does one of the things that break tracers which live in the process. Its output is always
// the same, and on stderr it says how often it has called work.
#include <atomic>
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <spawn.h>
#include <string>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

static std::atomic<long> *count; // shared with children
static char **args;

extern "C" __attribute__((noipa)) long work(long n) { return 3 * n; }
extern "C" __attribute__((noipa)) long spin(long n) { return n + 1; } // may be cut short
extern "C" __attribute__((noipa)) int peek(const char *text) { return text != nullptr; }

static void calls(long n) {
	for (long i = 0; i < n; i++)
		if (work(i) != 3 * i) abort();
	*count += n;
}

static void every(long microseconds, void (*handler)(int), int flags = 0) {
	struct sigaction action = {};
	action.sa_handler = handler;
	action.sa_flags = flags | SA_RESTART;
	sigaction(SIGALRM, &action, nullptr);
	itimerval timer = {{0, microseconds}, {0, microseconds}};
	setitimer(ITIMER_REAL, &timer, nullptr);
}

static std::atomic<int> signals;

static void interrupted(int flags) {
	every(300, [](int) { calls(3), signals++; }, flags);
	while (signals < 300) calls(100);
	every(0, SIG_IGN);
}

static void other_stack() {
	static char stack[1 << 16];
	stack_t s = {stack, 0, sizeof stack};
	sigaltstack(&s, nullptr);
	interrupted(SA_ONSTACK);
}

static void jumps() {
	static sigjmp_buf back;
	sigset_t alarm;
	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	sigprocmask(SIG_BLOCK, &alarm, nullptr);
	every(300, [](int) { siglongjmp(back, 1); });
	sigsetjmp(back, 1);
	calls(2);
	if (++signals == 300) return;
	sigprocmask(SIG_UNBLOCK, &alarm, nullptr);
	for (long n = 0;;) n = spin(n);
}

static pthread_t start(void *(*run)(void *)) {
	pthread_t t;
	if (pthread_create(&t, nullptr, run, nullptr)) abort();
	return t;
}

static void short_threads() {
	for (int i = 0; i < 100; i++) {
		pthread_t some[5];
		for (auto &t : some) t = start([](void *p) { return calls(5), p; });
		for (auto t : some) pthread_join(t, nullptr);
	}
}

static void many_threads() {
	static pthread_barrier_t all;
	pthread_t many[200];
	pthread_barrier_init(&all, nullptr, 200);
	for (auto &t : many) t = start([](void *p) { return pthread_barrier_wait(&all), calls(2000), p; });
	for (auto t : many) pthread_join(t, nullptr);
}

static std::atomic<int> running, destroyed;
static long (*volatile spinner)(long) = spin; // so that the compiler expects an exception from it

static void cancellations() {
	for (int i = 0; i < 30; i++) {
		pthread_t t = start([](void *) -> void * {
			struct Guard {
				~Guard() { destroyed++; }
			} guard;
			static void (*volatile forever)() = [] {
				pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, nullptr);
				running++;
				for (long n = 0;;) n = spinner(n);
			};
			forever();
			return nullptr;
		});
		while (running <= i) usleep(100);
		pthread_cancel(t);
		pthread_join(t, nullptr);
		calls(1);
	}
	printf("%d destructors\n", destroyed.load());
}

static void await(pid_t child) {
	int status;
	if (waitpid(child, &status, __WALL) != child || status) abort();
}

static void children() {
	static char stack[1 << 16];
	pid_t child = fork();
	if (child == 0) calls(1), _exit(0);
	await(child);
	if ((child = vfork()) == 0) calls(20), _exit(0);
	await(child);
	for (int flags : {0, CLONE_VM}) await(clone([](void *) { return calls(300), 0; }, stack + sizeof stack, flags, nullptr));
	const char *again[] = {args[0], "plain", nullptr};
	posix_spawn(&child, args[0], nullptr, nullptr, (char **)again, environ);
	await(child);
}

static void exec_plain() {
	execl(args[0], args[0], "plain", nullptr);
	abort();
}

static void exec_from_thread() {
	start([](void *) -> void * { for (long n = 0;;) n = spin(n); });
	pthread_join(start([](void *p) { return exec_plain(), p; }), nullptr);
}

// Two libraries take turns at one address, while another thread is busy.
static void reloads() {
	pthread_t busy = start([](void *p) {
		for (; !running; usleep(100)) calls(10);
		return p;
	});
	for (int i = 0; i < 20; i++) {
		void *library = dlopen(args[2 + i % 2], RTLD_NOW);
		printf("%ld ", ((long (*)(long))dlsym(library, "plugged"))(i));
		dlclose(library);
	}
	running = 1;
	pthread_join(busy, nullptr);
}

// Pointers lead nowhere, and a small stack ends at a page that cannot be read.
static void edges() {
	char *pages = (char *)mmap(nullptr, 3 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	munmap(pages + 2 * 4096, 4096);
	strcpy(pages + 2 * 4096 - 4, "end");
	for (const char *p : {pages + 2 * 4096 - 4, pages + 2 * 4096, (char *)1, (char *)-1, (char *)(1L << 62)}) peek(p);
	ucontext_t home, away;
	getcontext(&away);
	away.uc_stack = {pages, 0, 2 * 4096};
	away.uc_link = &home;
	makecontext(&away, [] { calls(4); }, 0);
	swapcontext(&home, &away);
}

static void secretive() {
	prctl(PR_SET_DUMPABLE, 0);
	closefrom(3);
	pthread_join(start([](void *p) { return pthread_setname_np(pthread_self(), "renamed"), calls(5), p; }), nullptr);
}

int main(int, char **argv) {
	args = argv;
	count = (std::atomic<long> *)mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	std::string mode = argv[1];
	if (mode == "plain") calls(7);
	else if (mode == "signals") interrupted(0);
	else if (mode == "other-stack") other_stack();
	else if (mode == "jumps") jumps();
	else if (mode == "short-threads") short_threads();
	else if (mode == "many-threads") many_threads();
	else if (mode == "cancellations") cancellations();
	else if (mode == "children") children();
	else if (mode == "exec-from-thread") exec_from_thread();
	else if (mode == "reloads") reloads();
	else if (mode == "edges") edges();
	else if (mode == "secretive") secretive();
	else abort();
	printf("%s is done\n", argv[1]);
	fprintf(stderr, "made %ld calls\n", count->load());
}
