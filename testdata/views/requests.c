// Serves made-up requests, and prints its own account of them. The first argument is how many.
// With a second one, it serves that many again for each line of its input.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum verb { GET, PUT, SCAN };

struct request {
	enum verb verb;
	int user;
};

static long served[3], failed;

void nap(int ms) {
	struct timespec left = {0, ms * 1000000L};
	while (nanosleep(&left, &left) != 0) {
	}
}

int lookup(int key) { return key % 10 == 9 ? -1 : 0; }

int walk(int levels) { return levels == 0 ? lookup(0) : walk(levels - 1); }

int odd(int n);
int even(int n) { return n == 0 || odd(n - 1); }
int odd(int n) { return n != 0 && even(n - 1); }

int handle(long id, struct request req, const char *path) {
	if (req.verb == SCAN) {
		nap(200);
		return walk(3);
	}
	return lookup(id);
}

void serve(long count) {
	for (long id = 0; id < count; id++) {
		struct request req = {id == count * 3 / 4 ? SCAN : id % 4 == 0 ? PUT : GET, id % 7};
		served[req.verb]++;
		failed += handle(id, req, id % 2 ? "/a/path/that/is/longer/than/what/is/recorded" : "/\033[2J") != 0;
	}
	printf("GET %ld PUT %ld SCAN %ld failed %ld\n", served[GET], served[PUT], served[SCAN], failed);
	fflush(stdout);
}

int await_line(void) {
	char line[80];
	return fgets(line, sizeof line, stdin) != NULL;
}

int main(int argc, char **argv) {
	do {
		serve(atol(argv[1]));
	} while (argc > 2 && await_line());
	return even(300) ? 7 : 0;
}
