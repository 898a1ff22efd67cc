package plan

// Census counts how the functions of an object would be probed.
type Census struct {
	Funcs    int // all but IFUNC resolvers
	Refused  int // cannot be traced
	Degraded int // get less than the Returns that were asked for
	Emulated int // have their entry site on an instruction that the kernel emulates
	Unmoved  int // of those, the ones where it is the first instruction
}

// Census plans every function of the object with the same request.
func (p *Planner) Census(req Request) Census {
	var c Census
	for _, fn := range p.file.Funcs() {
		if fn.IFunc {
			continue
		}
		c.Funcs++
		plan, err := p.Func(fn, req)
		if err != nil {
			c.Refused++
			continue
		}
		if plan.Returns != req.Returns {
			c.Degraded++
		}
		if !plan.Entry.Stepped {
			c.Emulated++
			if plan.Entry.Addr == fn.Entry() {
				c.Unmoved++
			}
		}
	}
	return c
}
