// Makes system calls inside functions named in_…, and prints for each the function, the call's name and its result.
#include "await.h"
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>

static char told[1 << 16];
static volatile int length;

// Printing waits until no function in_… is open, since it makes a system call itself.
static long tell(const char *function, const char *name, long result) {
	const char *error = result == -1 ? strerrorname_np(errno) : NULL;
	length += error ? sprintf(told + length, "%s %s %s\n", function, name, error) : sprintf(told + length, "%s %s %ld\n", function, name, result);
	return result;
}

static void tell_text(const char *function, const char *text) { length += sprintf(told + length, "%s %s\n", function, text); }

static void flush(void) { EXPECT(write(1, told, length) == length), length = 0; }

#define ASK(name, ...) tell(__func__, #name, syscall(SYS_##name, ##__VA_ARGS__))

// The patch engine makes a system call of its own to read the path.
TRACED void in_files(const char *path) {
	char text[8];
	int fd = ASK(openat, AT_FDCWD, path, O_RDONLY, 0);
	if (fd >= 0) ASK(read, fd, text, sizeof text);
	ASK(close, fd);
}

TRACED void in_memory(void) {
	long address = ASK(mmap, 0, 8192, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	ASK(munmap, address, 8192);
}

TRACED void in_sleep(void) { ASK(nanosleep, &(struct timespec){0, 30000000}, 0); }

TRACED void in_seek(long n) { ASK(lseek, -1, n, SEEK_SET); }

TRACED void in_unknown(void) { tell(__func__, "1000", syscall(1000)); }

static int ends[2];

TRACED void in_handler(int signal) { ASK(write, ends[1], "x", 1); }

static void *interrupt(void *sleeper) {
	// The read is in progress once /proc shows its number.
	char path[64], text[2] = "";
	sprintf(path, "/proc/self/task/%d/syscall", getpid());
	while (memcmp(text, "0 ", 2) != 0) {
		int fd = open(path, O_RDONLY);
		EXPECT(read(fd, text, 2) == 2 && close(fd) == 0 && usleep(1000) == 0);
	}
	pthread_kill(*(pthread_t *)sleeper, SIGUSR1);
	return NULL;
}

// A signal interrupts a read, its handler writes the byte, and the kernel restarts the read.
TRACED void in_restart(void) {
	char byte;
	tell_text(__func__, "read ERESTARTSYS");
	long got = syscall(SYS_read, ends[0], &byte, 1);
	tell_text(__func__, "rt_sigreturn unwound");
	tell(__func__, "read", got);
}

TRACED void in_child(void) { ASK(getppid); }

TRACED pid_t in_fork(void) {
	pid_t child = syscall(SYS_fork);
	return child == 0 ? 0 : tell(__func__, "fork", child);
}

// 20 is getpid to int 0x80, and writev to the syscall instruction.
TRACED void in_32_bits(void) {
	long result = 20;
	__asm__ volatile("int $0x80" : "+a"(result) : "b"(1), "c"(2), "S"(3), "D"(4) : "r8", "r9", "r10", "r11", "memory");
	tell(__func__, "i386_20", result);
}

TRACED void in_exec(char *path) {
	syscall(SYS_execve, path, (char *[]){path, "again", NULL}, environ);
	tell(__func__, "execve", -1);
}

TRACED void in_exit(void) { syscall(SYS_exit_group, 0), abort(); }

// Returns whether the kernel has int 0x80.
static int has_32_bits(void) {
	int status;
	pid_t child = fork();
	if (child == 0) {
		long result = 20;
		signal(SIGSEGV, _exit);
		__asm__ volatile("int $0x80" : "+a"(result) : : "r8", "r9", "r10", "r11");
		_exit(0);
	}
	return waitpid(child, &status, 0) == child && status == 0;
}

int main(int argc, char **argv) {
	await_recorder();
	if (argc > 1 && !strcmp(argv[1], "again")) {
		in_seek(7);
		tell_text("in_exit", "exit_group unwound"), flush();
		in_exit();
	} else if (argc > 1) { // only that many seeks; with a second argument, the recorder is stopped meanwhile
		if (argc > 2) stop_recorder();
		for (long n = 1; n <= atol(argv[1]); n++) in_seek(n), length = 0;
		if (argc > 2) resume_recorder(), usleep(300000), in_seek(0);
		return 0;
	}
	in_files("/dev/zero");
	in_files("/no/such/file");
	in_memory();
	in_sleep();
	in_unknown();
	for (long n = 1; n <= 20; n++) in_seek(n);

	pthread_t self = pthread_self(), other;
	EXPECT(pipe(ends) == 0 && sigaction(SIGUSR1, &(struct sigaction){.sa_handler = in_handler, .sa_flags = SA_RESTART}, NULL) == 0);
	EXPECT(pthread_create(&other, NULL, interrupt, &self) == 0);
	in_restart();
	pthread_join(other, NULL);

	flush();
	pid_t child = in_fork();
	if (child == 0) in_child(), flush(), _exit(0);
	reap(child);
	if (has_32_bits()) in_32_bits();
	in_exec("/no/such/program");
	tell_text("in_exec", "execve unwound"), flush();
	in_exec(argv[0]);
}
