// Makes three nested calls again and again, until it is killed. Between them it
// sleeps; with "spin" it calls nothing outside itself, and with "fork" it has a
// child make them too. With "once" it ends after the first.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char text[4001];

int third(const char *s) { return s[0] == 'x'; }
int second(const char *s) { return third(s) + 1; }
int first(const char *s) { return second(s) + 1; }

void spin(void) {
	while (first(text) == 3)
		for (volatile int i = 0; i < 200000; i++) {}
}

static void in_child(void) {
	int status;
	if (fork() == 0) _exit(first(text));
	if (wait(&status) < 0 || !WIFEXITED(status) || WEXITSTATUS(status) != 3) abort();
}

int main(int argc, char **argv) {
	const char *mode = argc > 1 ? argv[1] : "sleep";
	memset(text, 'x', sizeof text - 1);
	printf("pid %d.\n", getpid());
	fflush(stdout);
	if (!strcmp(mode, "spin")) spin();
	while (first(text) == 3) {
		if (!strcmp(mode, "once")) return 0;
		if (!strcmp(mode, "fork")) in_child();
		usleep(10000);
	}
	abort();
}
