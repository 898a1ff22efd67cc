/* Calls the C library in ways whose values are known. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

int toupper(int), tolower(int); /* ctype.h would inline them */

static char buf[200];
static volatile long sink;

static void files(void) {
	int fds[2];
	struct stat st;
	sink = open("/no/such", O_RDONLY | O_CLOEXEC, 0777);
	sink = openat(AT_FDCWD, "/no/such", O_WRONLY | O_CREAT | O_SYNC | 0x40000000, 0644);
	sink = open("/no/such", O_RDWR | O_TMPFILE, 0600);
	sink = open("/no/such", O_DIRECTORY, 0777);
	sink = access("/", F_OK);
	sink = stat("/dev/null", &st);
	sink = stat("/no/such", &st);
	closefrom(3);
	sink = pipe(fds);
	sink = fcntl(4, F_SETFL, O_WRONLY | O_NONBLOCK);
	sink = fcntl(4, F_GETFD, 7);
	sink = write(4, "a\0bcdef", 4);
	memset(buf, 'x', sizeof buf);
	sink = read(3, buf, 3);
	sink = read(77, buf, 3);
	sink = write(4, buf + 3, 100);
	sink = lseek(3, -2, SEEK_END);
	sink = (long)fopen("/no/such", "r");
	sink = (long)mmap(0, 0, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	sink = execv("/no/such", (char *[]){"such", "-v", 0});
	sink = connect(77, &(struct sockaddr_in){AF_INET, htons(80), {htonl(0x7f000001)}}, sizeof(struct sockaddr_in));
	sink = bind(77, &(struct sockaddr_un){AF_UNIX, "/run/s"}, sizeof(struct sockaddr_un));
}

static void others(void) {
	char *end;
	int exponent;
	double s, c;
	static pthread_mutex_t mutex;
	errno = EPERM; /* which none of these may show */
	sink = (long)getenv("NO_SUCH");
	sink = strtol("12 apples", &end, 10);
	sink = strtol("12", 0, 10);
	sink = strncmp("abcdef", "abc", 3);
	sink = toupper('a');
	sink = tolower(EOF);
	sink = ldiv(-7, 2).quot;
	sink = frexp(24, &exponent);
	sincos(0, &s, &c);
	sink = pthread_mutex_trylock(&mutex);
	sink = pthread_mutex_trylock(&mutex);
	sink = (long)signal(SIGUSR1, SIG_IGN);
	sink = nanosleep(&(struct timespec){0, 5}, 0);
}

static void formats(void) {
	sink = snprintf(buf, 6, "%s=%d", "key", -1234);
	sink = sprintf(buf, "100%%");
	sink = sprintf(buf, "%hhd %lu %#x %o %c %s %.2s %p %*.*s", 0x1ff, -1L, 255, 8, 'z', (char *)0, "abc", (void *)16, 3, 1, "de");
	sink = sprintf(buf, "%g %d %Lg %g %g %g %g %g %g %g %g %d", 0.5, 1, 2.5L, 1., 2., 3., 4., 5., 6., 7., 8., 9);
	sink = sprintf(buf, "%2$.*3$s %1$g", 1.5, "two", 2);
}

static void bad_pointers(void) {
	char *pages = mmap(0, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	munmap(pages + 4096, 4096);
	memcpy(pages + 4093, "end", 3);
	sink = unlink(0);
	sink = unlink((char *)0xdead00000000beef);
	sink = rmdir(pages + 4096);
	sink = write(77, pages + 4093, 10);
	sink = write(77, (char *)1, 10);
	sink = nanosleep((void *)8, 0);
	sink = fstat(3, (void *)8);
	sink = execv("/no/such", (char *[]){(char *)8, 0});
	sink = execv("/no/such", (void *)8);
}

/* No memory follows the arguments of the printf on this stack. */
static void at_the_stacks_end(void) {
	char *stack = mmap(0, 65536 + 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	munmap(stack + 65536, 4096);
	extern void call_on(char *top, char *buf, const char *format);
	call_on(stack + 65536, buf, "%.0d%.0d%.0d%.0d%d");
}
__asm__(".text\n.type call_on, @function\ncall_on:\n.cfi_startproc\n"
	"push %rbp\n.cfi_def_cfa_offset 16\n.cfi_offset %rbp, -16\nmov %rsp, %rbp\n.cfi_def_cfa_register %rbp\n"
	"lea -16(%rdi), %rsp\nmovq $42, (%rsp)\nmov %rsi, %rdi\nmov %rdx, %rsi\n"
	"xor %edx, %edx\nxor %ecx, %ecx\nxor %r8d, %r8d\nxor %r9d, %r9d\nxor %eax, %eax\ncall sprintf@PLT\n"
	"leave\n.cfi_def_cfa %rsp, 8\nret\n.cfi_endproc\n.size call_on, .-call_on");

int main(void) {
	files();
	others();
	formats();
	bad_pointers();
	at_the_stacks_end();
	puts(buf);
}
