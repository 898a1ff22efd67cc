// machine FILE: maps a file, and for each byte of its input runs code there and answers with a byte.
// The file starts with the state to run from. The code runs until a signal comes.
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

typedef uint64_t word;
enum { PAGE = 4096, TRAP_FLAG = 0x100 };

struct cpu {
	word regs[REG_EFL + 1], xmm[16][2];
};

static struct {
	struct cpu before, after;
	word signal;
	void *gs, *holes[3]; // pages that cannot be read
	// With the trap flag, the handler runs after this many steps.
	word steps;
	void (*handler)(void);
} *const state = (void *)0x200000000000;

static sigjmp_buf back;

static void start(int signal, siginfo_t *info, void *context) {
	mcontext_t *m = &((ucontext_t *)context)->uc_mcontext;
	memcpy(m->gregs, state->before.regs, sizeof state->before.regs);
	memcpy(m->fpregs->_xmm, state->before.xmm, sizeof state->before.xmm);
}

static void step(int signal, siginfo_t *info, void *context) {
	greg_t *regs = ((ucontext_t *)context)->uc_mcontext.gregs;
	if (--state->steps > 0)
		return;
	regs[REG_EFL] &= ~TRAP_FLAG;
	state->handler();
}

static void stop(int signal, siginfo_t *info, void *context) {
	mcontext_t *m = &((ucontext_t *)context)->uc_mcontext;
	memcpy(state->after.regs, m->gregs, sizeof state->after.regs);
	memcpy(state->after.xmm, m->fpregs->_xmm, sizeof state->after.xmm);
	state->signal = signal;
	siglongjmp(back, 1);
}

static void handle(int signal, void (*handler)(int, siginfo_t *, void *)) {
	sigaction(signal, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_ONSTACK}, NULL);
}

int main(int argc, char **argv) {
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	int fd = open(argv[1], O_RDWR);
	if (mmap(state, lseek(fd, 0, SEEK_END), PROT_READ | PROT_WRITE | PROT_EXEC, MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED ||
	    syscall(SYS_arch_prctl, ARCH_SET_GS, state->gs) != 0)
		return perror(argv[1]), 1;
	for (int i = 0; i < 3; i++)
		mprotect(state->holes[i], PAGE, PROT_NONE);

	static char signal_stack[1 << 17];
	sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
	handle(SIGUSR1, start), handle(SIGTRAP, step);
	handle(SIGILL, stop), handle(SIGSEGV, stop), handle(SIGBUS, stop);
	for (char byte; read(0, &byte, 1) == 1 && (sigsetjmp(back, 1) || raise(SIGUSR1));)
		if (write(1, "", 1) != 1)
			return 1;
}
