package stackwalk

// Imported returns a location that stands for the entry of a library's function, at an address in the object that calls it.
func (p *Process) Imported(address uint64, symbol string) *Location {
	at := p.At(address)
	if last := at.lastImport; last != nil && last.symbol.Symbol == symbol {
		return last
	}
	frame := Frame{Func: p.u.demangle(symbol), Symbol: symbol}
	at.lastImport = &Location{
		Addr: address, Mapping: at.Mapping, hash: at.hash,
		code: &code{analyzed: true, named: true, imported: true, symbol: frame, frames: []Frame{frame}},
	}
	return at.lastImport
}
