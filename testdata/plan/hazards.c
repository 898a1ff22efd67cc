// Functions on which a uretprobe can be proved safe, and others. A macro gives the program a signal handler.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KEEP __attribute__((noinline, used))
#define ASM(name, code) __asm__(".text\n.globl " #name "\n.type " #name ",@function\n" #name ": " code "\n.size " #name ",.-" #name)

volatile long sink;

KEEP long leaf(long a) { return sink = a * 3; }
KEEP long calls_leaf(long a) { return leaf(a) + leaf(sink); }
KEEP long even(long n);
KEEP long odd(long n) { return n ? even(n - 1) ^ leaf(n) : 0; }
KEEP long even(long n) { return n ? odd(n - 1) ^ leaf(n) : 1; }
KEEP long chooses(long n) {
	switch (n) {
	case 0: return leaf(1) + 1;
	case 1: return leaf(2) * 3;
	case 2: return leaf(5) - 7;
	case 3: return leaf(9) ^ 11;
	case 4: return leaf(13) | 17;
	case 5: return leaf(19) & 23;
	}
	return 0;
}
KEEP long aligned(long n) {
	_Alignas(64) volatile long v[8];
	return v[n & 7] = leaf(n);
}
// Its constant has the bytes of a syscall.
KEEP long lookalike(long n) { return n ^ 0x12050f34; }

KEEP long imports(const char *s) { return leaf((long)strlen(s)) + 1; }
KEEP long through(long (*volatile f)(long)) { return f(2) + 1; }
KEEP void *who(void) { return __builtin_return_address(0); }
KEEP long asks_who(void) { return (long)who() + 1; }
KEEP long array(long n) {
	volatile char v[n];
	return v[0] = leaf(n);
}

// A cycle that reaches the pointer only through its other member.
KEEP long ping(long n);
KEEP long pong(long n) { return n ? ping(n - 1) ^ leaf(n) : 0; }
KEEP long ping(long n) { return pong(n) ^ through(leaf); }

ASM(plain, "push %rbp; mov %rsp,%rbp; sub $16,%rsp; leave; ret");
ASM(loads_sp, "mov %rdi,%rsp; ret");
ASM(loads_half, "mov %edi,%esp; ret");
ASM(trades_sp, "xchg %rsp,(%rdi); ret");
ASM(pops_sp, "push %rdi; pop %rsp; ret");
ASM(adds_to_sp, "add %rdi,%rsp; ret");
ASM(computes_sp, "rorx $0,%rdi,%rsp; ret");
ASM(leaves_elsewhere, "push %rbp; mov %rsp,%rbp; mov %edi,%ebp; leave; ret");
ASM(gives_other_bp, "mov %rdi,%rbp; ret");
ASM(edits_saved_bp, "push %rbp; mov %rsp,%rbp; mov %rdi,(%rbp); pop %rbp; ret");
ASM(reads_callers, "mov 8(%rbp),%rax; ret");
ASM(jumps_by_ret, "push %rdi; ret");
ASM(jumps_in_frame, "push %rbx; jmp *%rdi");
ASM(enters_midway, "call plain+1; ret");
ASM(runs_on, "push %rax; call plain");

KEEP void handle(int n) { sink = n; }

int main(int argc, char **argv) {
#if defined SIGACTION
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle}, 0);
#elif defined SIGNAL
	signal(SIGUSR1, handle);
#elif defined SYSCALL
	syscall(argc);
#elif defined INSTRUCTION
	__asm__ volatile("syscall" : "+a"(argc) : : "rcx", "r11");
#elif defined NAMELESS
	__asm__(".pushsection .mine,\"ax\"\nint $0x80\n.popsection");
#elif defined CANCEL
	pthread_cancel(pthread_self());
#elif defined DLOPEN
	sink = (long)dlopen(*argv, RTLD_NOW);
#elif defined DLSYM
	sink = (long)dlsym(RTLD_DEFAULT, *argv);
#endif
	return imports(*argv) + ping(argc);
}
