// Runs original and moved instructions from the same random states, and prints each difference.
//
//	compare STUBS-FILE STUBS-ADDRESS TEXT-START TEXT-END < commands
//
// Addresses are those of an object, in hexadecimal. All its code is int3 but what the commands give:
//
//	o ADDRESS BYTES  original instructions
//	p ADDRESS BYTES  a patch
//	d ADDRESS -      a page of data that they use
//	c 0 -            a call has moved, and so may overwrite the word below its return address
//	r ADDRESS -      run both from here, until a signal comes
//	x 0 -            forget all that
//
// The hooks must call the address 16 below the stubs.
#define _GNU_SOURCE
#include <cpuid.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

typedef uint64_t word;
enum { PAGE = 4096, MAX_PAGES = 64, MAX_PIECES = 4096, MAX_HOOKS = 256, STATES = 3, POOL = 1 << 14 };

static char *const base = (char *)0x200000000000;
static char *const heap = (char *)0x300000000000, *const stack = (char *)0x310000000000;
static char *stubs, *stubs_end;

static struct piece { char *at; int size, patch; char bytes[512]; } pieces[MAX_PIECES];
static char *pages[MAX_PAGES];
static int piece_count, page_count, moved_call;
static word pool[POOL];

// The parts of an xsave area that AVX and AVX-512 add. Those that the processor lacks have no size.
static struct { unsigned bit, size, offset; } extensions[] = {{2}, {5}, {6}, {7}};
int has_avx, has_avx512;

static struct outcome {
	int signal;
	word fault, regs[REG_EFL + 1];
	unsigned mxcsr;
	char xmm[256], extended[4][1024], x87[128], memory[MAX_PAGES][PAGE];
} original, moved, *outcome;

static word random_word(void) {
	static word x = 0x9e3779b97f4a7c15;
	x ^= x << 13, x ^= x >> 7, x ^= x << 17;
	return x;
}

// Most values are pointers, so that most instructions run to their end.
static word random_value(void) {
	switch (random_word() % 8) {
	case 0: return random_word() | 1ul << 62;
	case 1: case 2: return random_word() % 3;
	}
	return (word)heap + random_word() % 32 * 64;
}

#define LOW "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"
#define HIGH "16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31"

// The hook notes where its own words are on the stack.
char *hook_stacks[MAX_HOOKS];
word hook_count, start_at;
void hook(void), launch(word *regs, word flags, word *vectors);
__asm__(".text\n"
        "hook: mov %rax, saved(%rip); mov %rcx, saved+8(%rip)\n"
        "  movzbl hook_count(%rip), %ecx; lea hook_stacks(%rip), %rax; mov %rsp, (%rax,%rcx,8)\n"
        "  mov hook_count(%rip), %rcx; lea 1(%rcx), %rcx; mov %rcx, hook_count(%rip)\n"
        "  mov saved(%rip), %rax; mov saved+8(%rip), %rcx; ret\n"
        "launch:\n"
        "  .irp n," LOW "; movdqu 64*\\n(%rdx), %xmm\\n; .endr\n"
        "  cmpl $0, has_avx(%rip); je 1f\n"
        "  .irp n," LOW "; vmovdqu 64*\\n(%rdx), %ymm\\n; .endr\n"
        "  cmpl $0, has_avx512(%rip); je 1f\n"
        "  .irp n," LOW "," HIGH "; vmovdqu64 64*\\n(%rdx), %zmm\\n; .endr\n"
        "  .irp n,0,1,2,3,4,5,6,7; kmovq 8*\\n(%rdx), %k\\n; .endr\n"
        "1: push %rsi; popf; mov %rdi, %rsp\n"
        "  .irp r,r8,r9,r10,r11,r12,r13,r14,r15,rdi,rsi,rbp,rbx,rdx,rax,rcx,rsp\n"
        "  pop %\\r\n"
        "  .endr\n"
        "  jmp *start_at(%rip)\n"
        ".lcomm saved, 16");

static sigjmp_buf back;
static volatile int running, ticks;

static void stop(int signal, siginfo_t *info, void *context) {
	if (signal == SIGVTALRM && (!running || ++ticks < 2))
		return;
	if (!running)
		_exit(3);
	running = 0;
	mcontext_t *m = &((ucontext_t *)context)->uc_mcontext;
	outcome->signal = signal;
	outcome->fault = signal == SIGSEGV ? (word)info->si_addr : 0;
	memcpy(outcome->regs, m->gregs, sizeof outcome->regs);
	outcome->regs[REG_EFL] &= 0xcd5; // the arithmetic flags and the direction
	outcome->mxcsr = m->fpregs->mxcsr;
	memcpy(outcome->xmm, m->fpregs->_xmm, 256);
	memcpy(outcome->x87, m->fpregs->_st, 128);
	memset(outcome->extended, 0, sizeof outcome->extended);
	char *area = (char *)m->fpregs;
	for (int i = 0; i < 4; i++)
		if (extensions[i].size && area[512] >> extensions[i].bit & 1) // or else it is all zero
			memcpy(outcome->extended[i], area + extensions[i].offset, extensions[i].size);
	siglongjmp(back, 1);
}

static void erase_code(void) {
	for (struct piece *p = pieces; p < pieces + piece_count; p++)
		memset(p->at, 0xcc, p->size);
}

static void run(struct outcome *o, int patch, word *regs, word seed) {
	erase_code();
	for (struct piece *p = pieces; p < pieces + piece_count; p++)
		if (p->patch == patch)
			memcpy(p->at, p->bytes, p->size);
	for (int i = 0; i < page_count; i++)
		memcpy(pages[i], pool + (seed + 517 * i) % (POOL - PAGE / 8), PAGE);
	outcome = o, hook_count = 0, ticks = 0;
	if (!sigsetjmp(back, 0)) {
		running = 1;
		launch(regs, seed >> 32 & 0x8d5, pool + (seed >> 16) % (POOL - 256));
	}
	for (int i = 0; i < page_count; i++)
		memcpy(o->memory[i], pages[i], PAGE);
}

static void ignore(char *at, int size) {
	for (; size > 0; at++, size--)
		for (int i = 0; i < page_count; i++)
			if (at >= pages[i] && at < pages[i] + PAGE)
				moved.memory[i][at - pages[i]] = original.memory[i][at - pages[i]];
}

static const char *difference(void) {
	word *a = original.regs, *b = moved.regs;
	for (int i = 0; i < hook_count && i < MAX_HOOKS; i++)
		ignore(hook_stacks[i], 24);
	if (moved_call)
		ignore((char *)a[REG_RSP] - 8, 8);
	if (b[REG_RIP] >= (word)stubs && b[REG_RIP] < (word)stubs_end && moved.signal != SIGTRAP) {
		b[REG_RIP] = a[REG_RIP]; // a fault shows the stub's address
		// An indirect branch faults after the stub has lowered rsp.
		if (a[REG_RSP] - b[REG_RSP] == 128 || (moved_call && a[REG_RSP] - b[REG_RSP] == 8)) {
			b[REG_RSP] = a[REG_RSP];
			ignore((char *)a[REG_RSP] - 16, moved_call * 16);
		}
	}
	if (original.signal != moved.signal || original.fault != moved.fault) return "signal";
	if (a[REG_RIP] != b[REG_RIP]) return "destination";
	if (a[REG_EFL] != b[REG_EFL]) return "flags";
	if (memcmp(a, b, sizeof original.regs)) return "registers";
	if (memcmp(original.xmm, moved.xmm, 256) || memcmp(original.extended, moved.extended, sizeof moved.extended)) return "vectors";
	if (original.mxcsr != moved.mxcsr || memcmp(original.x87, moved.x87, 128)) return "floating point";
	if (memcmp(original.memory, moved.memory, page_count * PAGE)) return "memory";
	return NULL;
}

static long compared, completed;

static void compare(word at) {
	start_at = (word)base + at;
	for (int n = 0; n < STATES; n++) {
		word regs[16], seed = random_word();
		for (int r = 0; r < 16; r++)
			regs[r] = random_value();
		regs[REG_RSP] = (word)stack + PAGE + 8;
		regs[REG_RBP] = regs[REG_RSP] + 256;
		run(&original, 0, regs, seed);
		// Some loops never end, and a hook needs a stack.
		if (original.signal == SIGVTALRM || original.regs[REG_RSP] - (word)stack - 256 > 2 * PAGE - 256)
			continue;
		run(&moved, 1, regs, seed);
		const char *what = difference();
		if (what)
			printf("%#lx: %s\n", at, what);
		compared++;
		completed += original.signal == SIGTRAP || original.fault == original.regs[REG_RIP];
	}
}

static void map(char *at, word size, int protection) {
	word slack = (word)at % PAGE;
	if (mmap(at - slack, size + slack, protection, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
		perror("mmap"), exit(2);
}

static void set_up(char **argv) {
	const int all = PROT_READ | PROT_WRITE | PROT_EXEC;
	int fd = open(argv[1], O_RDONLY);
	word size = lseek(fd, 0, SEEK_END), start = strtoul(argv[3], NULL, 16), end = strtoul(argv[4], NULL, 16);
	stubs = base + strtoul(argv[2], NULL, 16), stubs_end = stubs + size;
	map(stubs - 16, size + 16, all);
	if (pread(fd, stubs, size, 0) != size)
		perror(argv[1]), exit(2);
	memcpy(stubs - 16, "\xff\x25\2\0\0\0", 6); // jmp *2(%rip)
	((void **)stubs)[-1] = hook;
	map(base + start, end - start, all);
	memset(base + start, 0xcc, end - start);
	map(heap, PAGE, PROT_READ | PROT_WRITE);
	map(stack, 2 * PAGE, PROT_READ | PROT_WRITE);
	pages[0] = heap, pages[1] = stack, pages[2] = stack + PAGE, page_count = 3;
	for (int i = 0; i < POOL; i++)
		pool[i] = random_value();
	has_avx = __builtin_cpu_supports("avx") != 0, has_avx512 = __builtin_cpu_supports("avx512bw") != 0;
	for (unsigned i = 0, unused; i < (has_avx512 ? 4 : has_avx); i++)
		__cpuid_count(13, extensions[i].bit, extensions[i].size, extensions[i].offset, unused, unused);

	static char signal_stack[1 << 17];
	sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
	int signals[] = {SIGTRAP, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGVTALRM};
	struct sigaction action = {.sa_sigaction = stop, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART};
	for (int i = 0; i < 6; i++)
		sigaction(signals[i], &action, NULL);
	setitimer(ITIMER_VIRTUAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL);
}

int main(int argc, char **argv) {
	set_up(argv);
	char command, hex[1025];
	for (word at; scanf(" %c %lx %1024s", &command, &at, hex) == 3;) {
		switch (command) {
		case 'o': case 'p': {
			struct piece *p = &pieces[piece_count++];
			p->at = base + at, p->size = strlen(hex) / 2, p->patch = command == 'p';
			for (int i = 0; i < p->size; i++)
				sscanf(hex + 2 * i, "%2hhx", &p->bytes[i]);
			break;
		}
		case 'd':
			map(pages[page_count++] = base + at, PAGE, PROT_READ | PROT_WRITE);
			break;
		case 'c':
			moved_call = 1;
			break;
		case 'r':
			compare(at);
			break;
		case 'x':
			erase_code();
			while (page_count > 3)
				munmap(pages[--page_count], PAGE);
			piece_count = moved_call = 0;
		}
	}
	printf("compared %ld, completed %ld\n", compared, completed);
}
