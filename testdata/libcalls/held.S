// Calls through registers, of which only some are sure of their function.
	.text
	.globl main
	.type main, @function
main:
	.cfi_startproc
	push %rbx
	.cfi_def_cfa_offset 16
	.cfi_offset %rbx, -16

	// The address is copied, and lasts over a call.
	mov peer_next@GOTPCREL(%rip), %rax
	mov %rax, %rbx
	mov $1, %edi
	call *%rbx
	mov $2, %edi
	call *%rbx

	// Two paths meet with different functions.
	mov peer_twice@GOTPCREL(%rip), %rbx
	test %eax, %eax
	jz 1f
	mov peer_ifunc@GOTPCREL(%rip), %rbx
1:	mov $3, %edi
	call *%rbx

	// Another address has taken its place.
	mov peer_next@GOTPCREL(%rip), %rbx
	lea own(%rip), %rbx
	call *%rbx

	// The call lies in two pages, which cannot be written at once.
	jmp 2f
	.balign 4096, 0xcc
	.skip 4096 - 8, 0xcc
2:	mov $4, %edi
	call *peer_next@GOTPCREL(%rip)

	mov $0, %eax
	pop %rbx
	.cfi_def_cfa_offset 8
	ret
	.cfi_endproc
	.size main, . - main

	.type own, @function
own:
	.cfi_startproc
	ret
	.cfi_endproc
	.size own, . - own

	.section .note.GNU-stack, "", @progbits
