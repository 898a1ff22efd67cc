// Each "//=" line is an event that the listing must show, in order.
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#define TRACED __attribute__((noinline, used))
#define USE(x) __asm__ volatile("" : : "g"(x) : "memory")

enum mode { LOOSE, STRICT };
struct request { const char *path; char verb[8]; unsigned urgent : 1; int delta : 5; enum mode mode; };
union either { long number; const char *text; };

int compare(int a) { return a; }

TRACED int t_parse(const char *text, int len, enum mode mode) { USE(text); USE(len); USE(mode); return -len; }
TRACED void t_text(const char *s) { USE(s); }
TRACED const char *t_name(void) { USE(0); return "returned"; }
TRACED void t_kinds(char c, uint8_t u, bool b, void *p, int (*cb)(int), enum mode m) { USE(c); USE(u); USE(b); USE(p); USE(cb); USE(m); }
TRACED void t_mixed(double x, int a, float y, long b) { USE(x); USE(a); USE(y); USE(b); }
TRACED void t_request(struct request r) { USE(&r); }
TRACED void t_either(union either e) { USE(e.number); }
TRACED int t_old(c, f, n) char c; float f; long n; { USE(c); USE(f); USE(n); return 1; }
int main(void) {
	USE(t_parse("GET /", 5, STRICT));
	//= t_parse text="GET /" len=5 mode=STRICT
	//= t_parse__return ret=-5
	USE(t_name());
	//= t_name__return ret="returned"
	t_kinds('a', 200, true, 0, compare, 9);
	//= t_kinds c='a' u=200 b=true p=NULL cb=PTR<compare> m=9
	t_mixed(1.5, -1, 2.5f, 2);
	//= t_mixed x=<<1.5>> a=-1 y=<<2.5>> b=2
	t_request((struct request){"/index", "POST", 1, -3, LOOSE});
	//= t_request r={path="/index", verb="POST", urgent=1, delta=-3, mode=LOOSE}
	t_either((union either){.number = 16});
	//= t_either e={number=16, text=0x10}
	USE(t_old('k', 1.0, 7L));
	//= t_old c='k' f=? n=7
	//= t_old__return ret=1

	t_text(0);
	//= t_text s=NULL
	t_text((char *)1);
	//= t_text s=0x1<unreadable>
	t_text("\033[2J\n\"\\\xff\xc2\x9b\xe2\x80\xae é");
	//= t_text s="\x1b[2J\n\"\\\xff\u009b\u202e é"

	char *page = mmap(0, 3 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *end = page + 2 * 4096;
	mprotect(end, 4096, PROT_NONE);
	t_text(end);
	//= t_text s=PTR<empty or unreadable>
	memset(page, 'x', 2 * 4096);
	t_text(page);
	//= t_text s="xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"...
	t_text(end - 3); // no NUL before the memory ends
	//= t_text s="xxx"...
	end[-1] = 0;
	t_text(end - 3);
	//= t_text s="xx"
	t_text(end - 1);
	//= t_text s=""
	t_text(end - 65);
	//= t_text s="xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"
	return 0;
}
