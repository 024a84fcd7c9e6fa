package debuginfo

import "debug/dwarf"

// An identity is what the copies of a function in one unit share: the reference to its abstract entry.
type identity struct {
	form   form
	offset uint64
}

// identity follows no reference, which might cost the reading of another unit.
func (e Entry) identity() identity {
	switch origin := e.Own(dwarf.AttrAbstractOrigin); {
	case !origin.Valid():
		return identity{offset: e.at}
	case origin.isLocalReference():
		return identity{formRefUdata, origin.number}
	default:
		return identity{origin.form, origin.number}
	}
}

// Bodies returns where each piece of a function's code starts that is in e's unit and is not inlined.
func (e Entry) Bodies() []uint64 {
	if !e.Valid() {
		return nil
	}
	index := e.Unit.indexed()
	if index.starts == nil {
		index.starts = map[identity][]uint64{}
		for _, piece := range index.functions.all {
			const maxPieces = 16
			if of := e.Unit.EntryAt(piece.of).identity(); len(index.starts[of]) < maxPieces {
				index.starts[of] = append(index.starts[of], piece.low)
			}
		}
	}
	return index.starts[e.identity()]
}
