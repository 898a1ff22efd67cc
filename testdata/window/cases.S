// Functions that are hard to patch. Each takes a number and returns one; run.c calls them.
// Nothing is padded but by PAD, so a function has only the room that it shows.

#define FUNC(name) .globl name; .type name, @function; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name
#define PAD(n) .nops n
// No short jump reaches across a wall, and no part of it can move.
#define WALL 9: jmp 9b; .rept 70; ud2; .endr
#define CASE(name) WALL; FUNC(name)
// The same inside a function.
#define FENCE .rept 33; endbr64; .endr
#define ADD5(n) .byte 0x05; .long n // add $n,%eax in five bytes
#define SET(n) mov $n, %eax

	.text

// The routine of every hook. It logs the site's number and the word above it.
	.globl log_hook
log_hook:
	push %rax
	push %rcx
	mov log_end(%rip), %rax
	mov 24(%rsp), %rcx
	mov %rcx, (%rax)
	mov 32(%rsp), %rcx
	mov %rcx, 8(%rax)
	lea 16(%rax), %rax
	mov %rax, log_end(%rip)
	pop %rcx
	pop %rax
	ret

CASE(twice)
.Ltwice:
	lea (%rdi,%rdi), %rax
	ret
END(twice)

// Not patched. It returns the distance from its return address to itself.
	WALL
whence:
	lea whence(%rip), %rax
	sub (%rsp), %rax
	ret

// Sizes and padding.

CASE(lone_ret)
	ret
END(lone_ret)
	PAD(4)

FUNC(too_short)
	ret
END(too_short)
FUNC(padded)
	SET(7)
	ret
END(padded)
	PAD(5)
FUNC(tiny) // its relay goes in the padding before it
	xchg %eax, %edi
	ret
END(tiny)
FUNC(tiny_too) // that padding has room for one relay only
	xchg %eax, %edi
	ret
END(tiny_too)

CASE(branded)
	endbr64
	lea 1(%rdi), %rax
	rep ret
END(branded)

CASE(live_padding) // the nops after the first ret are run
	SET(1)
	test %edi, %edi
	jz 1f
	FENCE
	ret
1:	PAD(8)
	FENCE
	ADD5(2)
	bnd ret
END(live_padding)

CASE(before_outer)
	ret
END(before_outer)
	PAD(9)
FUNC(outer) // two entries that overlap
	inc %edi
	.globl inner
	.type inner, @function
inner:	lea 100(%rdi), %eax
	ADD5(1)
	ret
	.size inner, . - inner
END(outer)

CASE(checked) // it runs on into the next function, as __memcpy_chk does
	add $1000, %edi
	PAD(3)
END(checked)
FUNC(unchecked)
	lea 1(%rdi), %rax
	ret
END(unchecked)

CASE(compared) // the same, by nops that belong to no function
	cmp $1, %rdi
	jb .Ltwice
END(compared)
	.fill 3, 1, 0x90
FUNC(not_compared)
	lea 1(%rdi), %rax
	ret
END(not_compared)

// Branches into windows.

CASE(loop_at_entry)
1:	dec %edi
	jg 1b
	SET(5)
	ret
END(loop_at_entry)

CASE(far_loop) // back to the endbr64, and to just after it
1:	endbr64
2:	sub $1, %rdi
	SET(6)
	FENCE
	cmp $2, %edi
	jg 1b
	test %edi, %edi
	jg 2b
	FENCE
	ADD5(1)
	ret
END(far_loop)

CASE(loop_in_entry) // the loop starts at the second instruction
	xor %eax, %eax
1:	add %edi, %eax
	ADD5(1)
	dec %edi
	jg 1b
	ADD5(1)
	ret
END(loop_in_entry)

CASE(long_branch_to_ret)
	SET(1)
	test %edi, %edi
	jz 1f
	FENCE
	ADD5(2)
1:	ret
END(long_branch_to_ret)

CASE(short_branch_to_ret)
	SET(1)
	endbr64
	test %rdi, %rdi
	jz 1f
	endbr64
	ADD5(2)
1:	ret
END(short_branch_to_ret)

CASE(relayed_branches) // neither branch has room for a window
	movabs $1, %rax
	cmp $1, %edi
	endbr64
	jb 1f
	endbr64
	je 1f
	endbr64
	ADD5(2)
1:	ret
END(relayed_branches)

CASE(widened) // only a wider first window has room for the relay
	push %rbx
	.cfi_adjust_cfa_offset 8
	mov %edi, %ebx
	add %ebx, %edi
	add $1000, %edi
	call .Ltwice
	pop %rbx
	.cfi_adjust_cfa_offset -8
	ret
END(widened)

CASE(ret_after_call) // the window must take in the next block
	test %edi, %edi
	SET(9)
	jz 1f
	call .Ltwice
	ret
1:	ADD5(1)
	ret
END(ret_after_call)

CASE(no_room_after_call)
	add $1000, %edi
	call .Ltwice
	ret
END(no_room_after_call)

CASE(entered) // other code jumps to its second, third and fourth instruction
	inc %edi
.Lsecond:
	inc %edi
.Lthird:
	inc %edi
.Lfourth:
	lea 1(%rdi), %eax
	ADD5(1)
	ret
END(entered)
	PAD(5)
FUNC(enters_near)
	add $1000, %edi
	jmp .Lsecond
END(enters_near)
.Lnameless:
	jmp .Lthird
CASE(enters_far)
	test %edi, %edi
	jz .Lnameless
	jmp .Lfourth
END(enters_far)

CASE(skips_lock)
	SET(1)
	test %edi, %edi
	jz 1f
	lock
1:	xadd %eax, -8(%rsp)
	mov %edi, %eax
	ADD5(1)
	ret
END(skips_lock)

// Indirect jumps. The second case is also reached from the first, and has no room of its own.

#define CASES(first, second) first: ADD5(10); second: inc %eax; ret; PAD(7)

CASE(offset_table)
	lea .Loffsets(%rip), %rdx
	movslq (%rdx,%rdi,4), %rcx
	add %rdx, %rcx
	xor %eax, %eax
	notrack jmp *%rcx
	CASES(.Loffset0, .Loffset1)
END(offset_table)

CASE(pointer_table)
	SET(0)
	mov .Lpointers_at(%rip), %rdx
	jmp *(%rdx,%rdi,8)
	CASES(.Lpointer0, .Lpointer1)
END(pointer_table)

CASE(computed) // nothing names the second case
	lea .Lcomputed0(%rip), %rdx
	lea (%rdi,%rdi,4), %rcx
	add %rdx, %rcx
	xor %eax, %eax
	jmp *%rcx
	CASES(.Lcomputed0, .Lcomputed1)
END(computed)

CASE(table_to_entry)
.Lrestart:
	lea .Lrestarts(%rip), %rdx
	movslq (%rdx,%rdi,4), %rcx
	add %rdx, %rcx
	xor %edi, %edi
	jmp *%rcx
.Ldone:	SET(3)
	ret
END(table_to_entry)

CASE(tail_register)
	lea .Ltwice(%rip), %r11
	jmp *%r11
END(tail_register)

CASE(tail_on_branch) // the load above the jump is not its target
	lea .Ltwice(%rip), %rax
	test %edi, %edi
	jnz 1f
	mov .Lseven(%rip), %eax
	ret
1:	jmp *%rax
END(tail_on_branch)

CASE(tail_stack) // the target is in the red zone
	lea .Ltwice(%rip), %rax
	mov %rax, -120(%rsp)
	jmp *-120(%rsp)
END(tail_stack)

CASE(tail_global)
	bnd jmp *.Ltwice_at(%rip)
END(tail_global)

CASE(tail_indexed)
	lea .Ltwice_at-8(%rip), %r9
	mov $1, %r10d
	jmp *(%r9,%r10,8)
END(tail_indexed)

// Retpolines.

CASE(__x86_return_thunk)
.Lreturn_thunk:
	call 2f
1:	pause
	lfence
	jmp 1b
2:	lea 8(%rsp), %rsp
	ret
END(__x86_return_thunk)

CASE(thunk_return)
	SET(4)
	jmp .Lreturn_thunk
END(thunk_return)

CASE(inline_retpoline)
	lea .Ltwice(%rip), %rax
	call 2f
1:	pause
	lfence
	jmp 1b
2:	mov %rax, (%rsp)
	ret
END(inline_retpoline)

// Moved code.

CASE(rip_operands)
	imul $3, .Lnumber(%rip), %eax
	FENCE
	addl $0x10000, .Lnumber(%rip)
	ret
END(rip_operands)

CASE(vex_operand)
	vpextrd $0, %xmm0, .Lnumber(%rip)
	FENCE
	vpinsrd $0, .Lseven(%rip), %xmm0, %xmm0
	vmovd %xmm0, %eax
	ret
END(vex_operand)

CASE(evex_operand) // not run
	vpternlogd $0x96, .Lseven(%rip), %zmm1, %zmm0
	ret
END(evex_operand)

CASE(conditional_tail) // the flags pass through the hook
	cmp $1, %edi
	ja .Ltwice
	setb %al
	movzbl %al, %eax
	ret
END(conditional_tail)

CASE(counted)
	mov %edi, %ecx
	jrcxz 2f
1:	inc %edi
	loop 1b
2:	mov %edi, %eax
	ret
END(counted)
	PAD(2)
FUNC(jrcxz_tail)
	mov %edi, %ecx
	jrcxz 2b
	SET(8)
	ret
END(jrcxz_tail)

CASE(red_zone)
	mov %rdi, -128(%rsp)
	lea 1f(%rip), %rax
	mov %rax, -8(%rsp)
	{disp32} jmp *-8(%rsp)
1:	mov -128(%rsp), %rax
	FENCE
	{disp32} jmp .Lreturn_thunk
END(red_zone)

CASE(starts_with_call)
	call whence
	ADD5(0)
	ret
END(starts_with_call)

CASE(calls_through_stack)
	push %rsi // run.c passes whence
	.cfi_adjust_cfa_offset 8
	{disp8} call *(%rsp)
	pop %rsi
	.cfi_adjust_cfa_offset -8
	ADD5(0)
	ret
END(calls_through_stack)

CASE(system_call) // rcx shows where the instruction was
	SET(39)
	syscall
	lea .Ltwice(%rip), %rax
	sub %rcx, %rax
	ADD5(0)
	ret
END(system_call)

CASE(ends_with_syscall)
	SET(110)
	syscall
	ret
END(ends_with_syscall)
	PAD(8)

CASE(cancellable) // a signal handler compares a thread's address with the label
	SET(39)
	xor %edi, %edi
	syscall
.Lin_call:
	ret
END(cancellable)
	PAD(8)
	lea .Lin_call(%rip), %rax

CASE(traps)
	ud2
	SET(0)
	ret
END(traps)

CASE(transaction)
	xbegin 1f
1:	SET(0)
	ret
END(transaction)

CASE(split_stack)
	mov $8, %r10d
	mov $0, %r11d
	call more_stack
	ret
	PAD(5)
	SET(11)
	ret
END(split_stack)
	WALL
more_stack:
	mov (%rsp), %rax
	inc %rax
	call *%rax
	ret

// Bytes that must stay.

CASE(marked)
.Lmarker: nop
	SET(1)
	ret
END(marked)
	.pushsection .note.stapsdt, "", @note
	.balign 4
	.long 8, 2f - 1f, 3
	.asciz "stapsdt"
1:	.quad .Lmarker, 0, 0
	.asciz "cases", "marker", ""
2:	.balign 4
	.popsection

CASE(is_read)
.Lread:	SET(1)
	ret
END(is_read)
CASE(reads_code)
	mov .Lread(%rip), %eax
	ret
END(reads_code)

CASE(before_data) // the data looks like padding
	lea .Lnops(%rip), %rax
	mov (%rax), %rax
	endbr64
	ret
END(before_data)
.Lnops:	.fill 8, 1, 0x90

CASE(restartable)
.Lsequence:
	SET(1)
.Lcommitted:
	ret
END(restartable)
	.long 0x53053053
.Labort: ud2
	.pushsection __rseq_cs, "awR"
	.quad 0, .Lsequence, .Lcommitted - .Lsequence, .Labort
	.popsection

// The landing pad is also reached from the instruction before it.
CASE(catches)
	.cfi_personality 0x9b, .Lpersonality
	.cfi_lsda 0x1b, .Lexceptions
.Lcatches:
	sub $8, %rsp
	.cfi_adjust_cfa_offset 8
	add $1000, %esi
	call unwind_if
.Lreturned:
	ADD5(1)
.Lpad:	pop %rcx
	.cfi_adjust_cfa_offset -8
	ret
END(catches)
	WALL

	.section .gcc_except_table, "a"
.Lexceptions:
	.byte 0xff, 0xff, 1, 4
	.uleb128 0, .Lreturned - .Lcatches, .Lpad - .Lcatches, 0

	.section .rodata
	.balign 4
.Loffsets: .long .Loffset0 - .Loffsets, .Loffset1 - .Loffsets
.Lrestarts: .long .Ldone - .Lrestarts, .Lrestart - .Lrestarts
	.globl seven
seven:
.Lseven: .long 7

	.data
	.balign 8
.Lpersonality: .quad __gcc_personality_v0
.Lpointers: .quad .Lpointer0, .Lpointer1
.Lpointers_at: .quad .Lpointers
.Ltwice_at: .quad .Ltwice
	.globl whence_at
whence_at: .quad whence
.Lnumber: .long 14

	.section .note.GNU-stack, "", @progbits
