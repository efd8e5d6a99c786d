package pattern

// A Clue is a literal that a text may have at some place.
type Clue struct {
	Text  string
	Place Place
}

// A Place is where a text has a clue.
type Place uint8

// The places, from the one that is cheapest to look up.
const (
	Whole  Place = iota // it is all of the text, but for a final newline
	Start               // the text begins with it
	Within              // it is anywhere
)

// Clues returns literals of which every matching text has at least one, so
// that many patterns can be indexed. It returns nil if none are known.
func (p *Pattern) Clues() []Clue { return p.clues }

func cluesOf(steps []*node, literals []literal) (clues []Clue) {
	for _, l := range literals {
		switch {
		case l.atStart && l.end != anywhere:
			clues = append(clues, Clue{l.text, Whole})
		case l.text == "":
			return nil
		case l.atStart:
			clues = append(clues, Clue{l.text, Start})
		default:
			clues = append(clues, Clue{l.text, Within})
		}
	}
	if clues != nil {
		return clues
	}
	if prefix := prefixOf(steps); prefix != "" {
		return []Clue{{prefix, Start}}
	}
	if required := requiredOf(steps); required != "" {
		return []Clue{{required, Within}}
	}
	return nil
}
