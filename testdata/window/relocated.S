// A library whose code the loader must change.
	.text
	.globl relocated, plain
	.type relocated, @function
relocated:
	movabs $plain, %rax
	ret
	.size relocated, . - relocated

	.type plain, @function
plain:
	mov $1, %eax
	ret
	.size plain, . - plain

	.section .note.GNU-stack, "", @progbits
