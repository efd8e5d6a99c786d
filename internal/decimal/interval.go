package decimal

import (
	"errors"
	"fmt"
	"strings"

	"qflow/internal/config"
)

// IntervalType decodes an interval from a config.
var IntervalType = config.Scalar(ParseInterval)

var errIntervalSyntax = errors.New(`not an interval; write one such as "[1,5)" or "(10,)", where a square bracket includes its end`)

// An Interval is a range of numbers. Its zero value holds them all.
type Interval struct{ low, high bound }

type bound struct {
	value         Number
	set, included bool
}

// ParseInterval reads an interval such as "[1,5)". An end that is left out, as
// in "(10,)", has no bound. An interval that holds no number is refused.
func ParseInterval(text string) (Interval, error) {
	text = strings.TrimSpace(text)
	if len(text) < 3 {
		return Interval{}, errIntervalSyntax
	}
	opening, closing := text[0], text[len(text)-1]
	lowText, highText, found := strings.Cut(text[1:len(text)-1], ",")
	if !found || opening != '[' && opening != '(' || closing != ']' && closing != ')' {
		return Interval{}, errIntervalSyntax
	}
	low, err := parseBound(lowText, opening == '[')
	if err != nil {
		return Interval{}, err
	}
	high, err := parseBound(highText, closing == ']')
	if err != nil {
		return Interval{}, err
	}
	if low.set && high.set {
		if order := low.value.Cmp(high.value); order > 0 {
			return Interval{}, errors.New("the interval is empty; write its lower end first")
		} else if order == 0 && (!low.included || !high.included) {
			return Interval{}, fmt.Errorf("the interval is empty; write [%s,%[1]s] for that one number", low.value)
		}
	}
	return Interval{low, high}, nil
}

func parseBound(text string, included bool) (bound, error) {
	if strings.TrimSpace(text) == "" {
		return bound{}, nil
	}
	value, err := Parse(text)
	if err != nil {
		return bound{}, fmt.Errorf("the interval's end %.40q is %w; write a number, or nothing for no bound", text, err)
	}
	return bound{value, true, included}, nil
}

// Contains reports whether n is in the interval.
func (i Interval) Contains(n Number) bool {
	return i.low.admits(n, 1) && i.high.admits(n, -1)
}

// admits reports whether n is within the bound, whose inside is above it (1) or below it (-1).
func (b bound) admits(n Number, inside int) bool {
	if !b.set {
		return true
	}
	order := n.Cmp(b.value)
	return order == inside || order == 0 && b.included
}
