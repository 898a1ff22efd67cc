// Calls with the values, names and ends that an export could get wrong.
#include <math.h>
#include <setjmp.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum mode { LAX, STRICT };

struct box {
	struct {
		short x, y;
	} corner;
	short sides[2];
};

static jmp_buf back;

const char *say(const char *words) { return words; }
void never_read(const char *path) {}
int64_t limits(int64_t least, uint64_t most, bool yes, char letter) { return least; }
__int128 wide(__int128 n) { return n; }
double real(float single, double twice, long double extended) { return twice; }
enum mode choose(enum mode mode) { return mode; }
struct box pack(struct box box) { return box; }
void call_back(void (*then)(const char *)) {}

// These names are those of the formats' own fields and keywords.
int clash(int addr, int func, int text, int inexact, int common_pid, int event) { return addr; }

int renamed(int depth) { return depth ? renamed(depth - 1) + 1 : 0; }
int jump(void) { longjmp(back, 1); }
int split(void) { return fork(); }
int quit(void) { _exit(0); }

int main(int argc, char **argv) {
	const char *strings[] = {
		"plain", "", "?", "NULL", "a \"b\" \\ 'c', d = {", "tab\tline\n", "\033[2J\r", "bad \xff\xfe", "gr\xc3\xbcn", NULL, (char *)1,
		"This string goes on for longer than any recording keeps by default, and then it goes on some more.", "plain again",
	};
	for (int i = 0; i < sizeof strings / sizeof *strings; i++) say(strings[i]);
	never_read(NULL);
	limits(INT64_MIN, UINT64_MAX, true, 'x');
	limits(0, 0, false, 0);
	wide((__int128)1 << 100);
	wide(-1);
	real(0.1f, -2.5, 1e4000L);
	real(INFINITY, NAN, 0);
	choose(STRICT);
	choose(9);
	pack((struct box){{1, -2}, {3, 4}});
	call_back(never_read);
	call_back(NULL);
	clash(1, 2, 3, 4, 5, 6);
	prctl(PR_SET_NAME, argv[1]); // while main is open
	renamed(3);
	if (!setjmp(back)) jump();
	if (split() == 0) return say("child") == NULL;
	wait(NULL);
	return quit();
}
