// The loader writes an address into the code of keep. With -DHUGIFIED the program
// bears the note that llvm-bolt leaves.
#include <stdio.h>

long kept;
void keep(long n);

#ifdef HUGIFIED
void keep(long n) { kept = n; }
__asm__(".pushsection .note.bolt_info,\"\",@note\n.long 4, 2f-1f, 4\n.asciz \"GNU\"\n"
	"1: .ascii \"command line: llvm-bolt app -hugify -o out\"\n2: .balign 4\n.popsection");
#else
__asm__(".text\n.type keep,@function\nkeep: movabs $kept,%rcx; mov %rdi,(%rcx); ret\n.size keep,.-keep");
#endif

int main(void) {
	keep(7);
	printf("kept %ld\n", kept);
}
