// A program that includes this prints its own calls, for a trace to be held against.
//
//	call SERIAL DEPTH STACK    STACK is innermost first, joined by '<'
//	end SERIAL HOW             a call without this line was open at the end
//	inherited NAME             a forked child returned from its parent's call
//
// Functions named t_* are traced and count for DEPTH; those named u_* are only on STACK.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __clang__
#define WHOLE __attribute__((noinline))
#else
#define WHOLE __attribute__((noipa))
#endif

struct shadow {
	int n;
	struct { const char *name; int serial, jumps; } frame[256];
};

static __thread struct shadow own_shadow, *fiber_shadow;
static int *serials; // shared with forked children

WHOLE static struct shadow *shadow(void) { return fiber_shadow ? fiber_shadow : &own_shadow; }

WHOLE static void say(const char *line) {
	if (write(1, line, strlen(line)) < 0)
		_exit(99);
}

WHOLE static int note_call(const char *name) {
	static char line[8192];
	struct shadow *s = shadow();
	int at = s->n++, depth = 0;
	if (!serials)
		serials = (int *)mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	s->frame[at].name = name;
	s->frame[at].jumps = 0;
	s->frame[at].serial = name[0] == 't' ? ++*serials : 0;
	if (name[0] != 't')
		return at;
	for (int i = 0; i < at; i++)
		depth += s->frame[i].name[0] == 't';
	int n = sprintf(line, "call %d %d ", *serials, depth);
	for (int i = at; i >= 0; i--)
		if (!s->frame[i].jumps)
			n += sprintf(line + n, "%s%c", s->frame[i].name, i ? '<' : '\n');
	say(line);
	return at;
}

// note_end ends the frames from at inwards.
WHOLE static void note_end(int at, const char *how) {
	static char line[128];
	for (struct shadow *s = shadow(); s->n > at;) {
		int serial = s->frame[--s->n].serial;
		if (serial > 0)
			sprintf(line, "end %d %s\n", serial, how);
		else
			sprintf(line, "inherited %s\n", s->frame[s->n].name);
		if (serial)
			say(line);
	}
}

// The barrier keeps the compiler from making a tail call of what precedes it.
#define BARRIER __asm__ volatile("" ::: "memory")
#define ENTER const int frame_at = note_call(__func__)
#define LEAVE do { note_end(frame_at, "return"); BARRIER; } while (0)
#define LANDED note_end(frame_at + 1, "unwound")
#define FORKED for (int i = 0; i < shadow()->n; i++) shadow()->frame[i].serial *= -1
