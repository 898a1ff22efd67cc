// Does what patches cannot live with, as its macros say. With -DLAUNCHER it then execs its arguments.
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

__attribute__((noipa)) int work(const char *text) { return text[0]; }

// Kills the process at one system call.
static void forbid(int call) {
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter)) _exit(9);
}

int main(int argc, char **argv) {
#if defined GS
	static long segment[64];
	syscall(SYS_arch_prctl, ARCH_SET_GS, segment);
#elif defined STRICT
	prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT);
#elif defined NO_READS
	forbid(SYS_process_vm_readv);
#elif defined NO_MEMFD
	forbid(SYS_memfd_create);
#endif
#ifdef LAUNCHER
	execv(argv[1], argv + 1);
#endif
	char line[32];
	int written = write(1, line, sprintf(line, "%d as user %d\n", work("text"), argc > 1 ? geteuid() : 0));
	syscall(SYS_exit, written < 0);
}
