package aggregate

import (
	"qflow/internal/text"
	"qflow/xqueue"
)

// pickBody takes the body of one reply: the first to arrive, the last, or the
// winner of the min or max that leads the Aggregation.
type pickBody struct{ last, byWinner bool }

func (pickBody) read(into *Part, reply xqueue.Message, _ xqueue.Properties) error {
	into.body = text.View(reply.Body)
	return nil
}

func (p pickBody) newFold(f *Fold) bodyFold {
	fold := &pickFold{last: p.last}
	if p.byWinner {
		fold.contest = &f.tallies[0]
	}
	return fold
}

type pickFold struct {
	last, picked bool
	contest      *tally
	body         string
	arrival      int
}

func (f *pickFold) add(p *Part) error {
	takes := !f.picked || (p.Arrival >= f.arrival) == f.last
	if f.contest != nil && f.contest.count > 0 { // while no reply has the value, arrival decides
		takes = f.contest.justWon
	}
	if takes {
		f.body, f.arrival, f.picked = p.body, p.Arrival, true
	}
	return nil
}

func (f *pickFold) size() int { return len(f.body) }

func (f *pickFold) result() ([]byte, error) { return text.Bytes(f.body), nil }

// appendBodies joins the bodies that are not empty.
type appendBodies struct{ delimiter string }

func (appendBodies) read(into *Part, reply xqueue.Message, _ xqueue.Properties) error {
	into.body = text.View(text.TrimBOM(reply.Body)) // inside the result it would be a stray character
	return nil
}

func (a appendBodies) newFold(*Fold) bodyFold { return &appendFold{delimiter: a.delimiter} }

type appendFold struct {
	delimiter string
	pieces
}

func (f *appendFold) add(p *Part) error {
	if p.body != "" {
		f.keep(p.body, len(p.body))
	}
	return f.check(f.delimiter)
}

func (f *appendFold) result() ([]byte, error) { return f.join(frame{separator: f.delimiter}) }
