package cfi

// NewRule returns the rule that has the exported fields of from, for a rule that was stored outside
// any table. It reports false if they name a register or a kind that does not exist.
func NewRule(from Rule) (*Rule, bool) {
	s := state{cfaReg: from.CFAReg, cfaOffset: from.CFAOffset, cfaExpr: from.CFAExpr}
	for _, rr := range from.Regs {
		if rr.Reg >= NumRegs || rr.Kind > ValExpression {
			return nil, false
		}
		s.regs[rr.Reg] = rr
	}
	return s.rule(from.Signal), true
}
