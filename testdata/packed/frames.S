// Functions whose frames a test can make up without running them. Each is 64 bytes long.
// Its calls return to +18 and +20, its ret is at +40, and its tail jump at +41.
// Its frame is a word for rbp and `size` more bytes.

.macro function name, size, outermost=0
	.globl \name
	.type \name, @function
	.p2align 6
\name:
	.cfi_startproc
	.if \outermost
	.cfi_undefined rip
	.endif
	push %rbp
	.cfi_def_cfa_offset 16
	.cfi_offset rbp, -16
#ifdef FRAME_POINTERS
	mov %rsp, %rbp
	.cfi_def_cfa_register rbp
	sub $\size, %rsp
#else
	sub $\size, %rsp
	.cfi_def_cfa_offset 16 + \size
#endif
	.org \name + 16, 0x90
	call *%rax
	call *%rax
	.org \name + 35, 0x90
	add $\size, %rsp
	pop %rbp
	.cfi_def_cfa rsp, 8
	ret
	jmp *%rax
	.org \name + 64, 0xcc
	.cfi_endproc
	.size \name, 64
.endm

	.text
	function root, 16, 1
	function glue, 48
	function alpha, 16
	function beta, 32
	function gamma, 96

	.section .note.GNU-stack, "", @progbits
