// Usage: signals MODE PERIOD. Signals interrupt traced code, every PERIOD microseconds where a timer sends them.
#include "live.h"
#include <execinfo.h>
#include <link.h>
#include <setjmp.h>
#include <time.h>
#include <ucontext.h>

static long period, made, handled, outside;

TRACED long work(long n) { return 3 * n; }
TRACED long spin(long n) { return n + 1; }         // may be cut short
TRACED long load(const long *p) { return *p + 1; } // its first instruction faults

// Through these pointers, the compiler expects an exception from each call.
static long (*volatile spinner)(long) = spin;
static long (*volatile loader)(const long *) = load;

TRACED void calls(long n) {
	for (long i = 0; i < n; i++) EXPECT(work(i) == 3 * i);
	ADD(made, n);
}

static struct { char *from, *to; } code[32];
static int segments;

static int note_code(dl_phdr_info *object, size_t, void *) {
	for (auto *h = object->dlpi_phdr; h < object->dlpi_phdr + object->dlpi_phnum; h++) {
		char *from = (char *)object->dlpi_addr + h->p_vaddr;
		if (h->p_type == PT_LOAD && h->p_flags & PF_X) code[segments++] = {from, from + h->p_memsz};
	}
	return 0;
}

static bool in_object(void *address) {
	for (int i = 0; i < segments; i++)
		if (address >= code[i].from && address < code[i].to) return true;
	return false;
}

// Counts a signal, and whether it has interrupted a tracer's code.
static void note(void *context) {
	ADD(outside, !in_object((void *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP]));
	ADD(handled, 1);
}

static void stop_alarm() { set_alarm(0, 0), signal(SIGALRM, SIG_IGN); }

TRACED void on_tick(int, siginfo_t *, void *context) { note(context), calls(3); }

static void interrupted(int flags, long signals, long at_least) {
	handle(SIGALRM, on_tick, flags);
	set_alarm(period, period);
	while (GET(handled) < signals || GET(made) < at_least) calls(100);
	stop_alarm();
}

static void on_stack(char *stack, size_t size) {
	stack_t s = {stack, 0, size};
	EXPECT(sigaltstack(&s, nullptr) == 0);
	interrupted(SA_ONSTACK, 300, 0);
}

// The handler goes on making calls until another signal has interrupted it.
TRACED void on_outer(int, siginfo_t *, void *) {
	mask(SIG_UNBLOCK, SIGUSR1); // this may have interrupted its handler
	for (long before = GET(handled); GET(handled) == before;) calls(10);
}

static void nested() {
	timer_t timer;
	sigevent event = {};
	event.sigev_signo = SIGUSR1;
	itimerspec every = {{0, 1000 * period}, {0, 1000 * period}};
	handle(SIGUSR1, on_tick, 0);
	handle(SIGALRM, on_outer, 0);
	EXPECT(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 && timer_settime(timer, 0, &every, nullptr) == 0);
	for (int i = 0; i < 100; i++) {
		set_alarm(period, 0);
		for (long before = GET(handled); GET(handled) < before + 3;) calls(10);
	}
	stop_alarm();
	timer_delete(timer);
	signal(SIGUSR1, SIG_IGN);
}

// Each timer is set only when the last signal has been handled, so a slow handler starves nothing.
TRACED void one_by_one(int signals) {
	for (long i = 0; i < signals; i++)
		for (set_alarm(period, 0); GET(handled) == i;) EXPECT(spinner(i) == i + 1);
}

TRACED void on_flood(int, siginfo_t *, void *context) { note(context), calls(5000); }

TRACED void until_signal() {
	set_alarm(period, 0);
	for (long n = 0;;) n = spinner(n);
}

static sigjmp_buf back;

TRACED void on_jump(int, siginfo_t *, void *context) { note(context), siglongjmp(back, 1); }

static void jumps() {
	handle(SIGALRM, on_jump, 0);
	sigsetjmp(back, 1);
	calls(2);
	if (GET(handled) < 300) until_signal();
}

// The return addresses of two frames that are on the stack at each signal. The outer one is in main.
static void *in_caller, *in_main;

TRACED void on_backtrace(int, siginfo_t *, void *context) {
	void *frames[64];
	int depth = backtrace(frames, COUNT(frames)), foreign = 0, i = 0;
	for (; i < depth && frames[i] != in_caller; i++) foreign += !in_object(frames[i]);
	EXPECT(i + 1 < depth && frames[i + 1] == in_main);
	EXPECT(foreign <= 3);
	note(context), calls(1);
}

TRACED void below_main(void (*run)()) {
	void *first[1];
	backtrace(first, 1); // it loads the unwinder, which a handler must not do
	in_caller = __builtin_return_address(0);
	run();
	__asm__ volatile(""); // no tail call
}

static void backtraces() {
	handle(SIGALRM, on_backtrace, 0);
	one_by_one(300);
}

static long destroyed;

struct Guard {
	~Guard() { ADD(destroyed, 1); }
};

TRACED void guarded(void (*volatile run)()) {
	Guard guard;
	run();
}

TRACED void on_throw(int, siginfo_t *, void *context) {
	note(context);
	throw 7;
}

static void catch_each(int n, void (*run)()) {
	int caught = 0;
	for (int i = 0; i < n; i++) {
		try {
			guarded(run);
		} catch (int) {
			caught++;
		}
		calls(1);
	}
	printf("%d caught, %ld destructors\n", caught, destroyed);
}

static void exceptions() {
	handle(SIGALRM, on_throw, SA_NODEFER);
	catch_each(100, until_signal);
}

static long spinning;

TRACED void until_cancelled() {
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, nullptr);
	ADD(spinning, 1);
	for (long n = 0;;) n = spinner(n);
}

static void cancellations() {
	for (int i = 0; i < 30; i++) {
		void *result;
		pthread_t thread = start([](void *p) { return guarded([] { guarded(until_cancelled); }), p; }, nullptr);
		while (GET(spinning) <= i) usleep(period);
		EXPECT(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
		calls(1);
	}
	printf("%ld destructors\n", destroyed);
}

static long *page;
const int faults = 50;

TRACED void on_fault(int, siginfo_t *info, void *context) {
	EXPECT(info->si_addr == page && mprotect(page, 4096, PROT_READ) == 0);
	note(context), calls(1);
}

static void fault() {
	EXPECT(mprotect(page, 4096, PROT_NONE) == 0 && loader(page) == 1);
}

static void retry_faults(void (*handler)(int, siginfo_t *, void *)) {
	handle(SIGSEGV, handler, 0);
	for (int i = 0; i < faults; i++) fault();
	EXPECT(handled >= faults);
	dprintf(2, "made %d calls of load\n", faults);
}

TRACED void on_fault_backtrace(int signal, siginfo_t *info, void *context) {
	on_backtrace(signal, info, context), on_fault(signal, info, context);
}

static void jump_from_faults() {
	handle(SIGSEGV, on_jump, 0);
	sigsetjmp(back, 1);
	calls(2);
	if (GET(handled) < faults) fault(), EXPECT(!"a jump");
	dprintf(2, "began %d calls of load\n", faults);
}

static void throw_from_faults() {
	handle(SIGSEGV, on_throw, SA_NODEFER);
	catch_each(faults, fault);
	dprintf(2, "began %d calls of load\n", faults);
}

static char *stack_in_main, static_stack[1 << 16];

static const struct {
	const char *name;
	void (*run)();
} modes[] = {
	{"few", [] { interrupted(0, 100, 0); }},
	{"millions", [] { interrupted(0, 2000, 2000000); }},
	{"static-stack", [] { on_stack(static_stack, sizeof static_stack); }},
	{"stack-in-main", [] { on_stack(stack_in_main, sizeof static_stack); }},
	{"nested", nested},
	{"flood", [] { handle(SIGALRM, on_flood, 0), one_by_one(30); }},
	{"jumps", jumps},
	{"backtraces", backtraces},
	{"exceptions", exceptions},
	{"cancellations", cancellations},
	{"fault-retry", [] { retry_faults(on_fault); }},
	{"fault-backtrace", [] { retry_faults(on_fault_backtrace); }},
	{"fault-jump", jump_from_faults},
	{"fault-throw", throw_from_faults},
};

TRACED void run_mode(const char *name) {
	in_main = __builtin_return_address(0);
	for (auto &mode : modes)
		if (strcmp(mode.name, name) == 0) below_main(mode.run), printf("%s is done\n", name);
}

int main(int, char **argv) {
	char stack[sizeof static_stack];
	stack_in_main = stack;
	period = atol(argv[2]);
	page = (long *)shared_page();
	dl_iterate_phdr(note_code, nullptr);
	await_recorder();
	run_mode(argv[1]);
	dprintf(2, "made %ld calls of work\n%ld signals came in a stub\n", made, outside);
}
