// func call(code uintptr)
TEXT ·call(SB), $1024-8
	MOVQ code+0(FP), AX
	ADJSP $-1016 // The code uses this frame as its stack.
	CALL AX
	ADJSP $1016
	RET
