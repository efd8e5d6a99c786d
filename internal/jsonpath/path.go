// Package jsonpath validates JSON and finds values in it without building a
// tree. Documents are strings, and every result is a slice of its document.
package jsonpath

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"qflow/internal/config"
)

// A Path selects at most one value of a document. It is immutable.
type Path struct {
	source string
	steps  []step
}

// A step is the name of a member, or an index that counts from the end if negative.
type step struct {
	name    string
	index   int
	isIndex bool
}

// Type is a path in a config.
var Type = config.Scalar(Parse)

// Parse reads a path: Record, .Record, $.Record, a.b, a[0], a[-1], a['x.y'],
// and . or $ for the root.
func Parse(source string) (*Path, error) {
	steps, err := parseSteps(source)
	if err != nil {
		return nil, fmt.Errorf("%w; write a path such as Record, a.b, a[0], a[-1], a['x.y'], or $ for the root", err)
	}
	return &Path{source, steps}, nil
}

// String is the path as it was written.
func (p *Path) String() string { return p.source }

// Member returns the name that the path selects, if it is just one member of the root.
func (p *Path) Member() (name string, ok bool) {
	if len(p.steps) != 1 || p.steps[0].isIndex {
		return "", false
	}
	return p.steps[0].name, true
}

func parseSteps(rest string) (steps []step, err error) {
	switch {
	case rest == "":
		return nil, errors.New("the path is empty")
	case rest == "." || rest == "$":
		return nil, nil
	case strings.HasPrefix(rest, "$."), strings.HasPrefix(rest, "$["), strings.HasPrefix(rest, ".["):
		rest = rest[1:]
	case rest[0] != '.' && rest[0] != '[':
		rest = "." + rest
	}
	for rest != "" {
		var next step
		switch {
		case len(steps) == MaxDepth:
			err = fmt.Errorf("the path has more than %d steps", MaxDepth)
		case rest[0] == '.':
			next, rest, err = parseName(rest[1:])
		case strings.HasPrefix(rest, "['"):
			next, rest, err = parseQuoted(rest[2:])
		case rest[0] == '[':
			next, rest, err = parseIndex(rest[1:])
		default:
			err = fmt.Errorf("want . or [ before %.20q", rest)
		}
		if err != nil {
			return nil, err
		}
		steps = append(steps, next)
	}
	return steps, nil
}

func parseName(s string) (_ step, rest string, _ error) {
	end := strings.IndexAny(s, ".[")
	if end < 0 {
		end = len(s)
	}
	if end == 0 {
		return step{}, "", errors.New("a name must follow each dot")
	}
	for _, r := range s[:end] {
		// Other path languages give these a meaning, which must not be misread as a name.
		if strings.ContainsRune(`*?#{}()]|,'"\`, r) || unicode.IsSpace(r) {
			return step{}, "", fmt.Errorf("%q is not supported, except in a name within ['...']", r)
		}
	}
	return step{name: s[:end]}, s[end:], nil
}

func parseQuoted(s string) (_ step, rest string, _ error) {
	var name []byte
	for i := 0; i < len(s); i++ {
		switch {
		case strings.HasPrefix(s[i:], "']"):
			return step{name: string(name)}, s[i+2:], nil
		case strings.HasPrefix(s[i:], `\'`), strings.HasPrefix(s[i:], `\\`):
			i++
		case s[i] == '\'' || s[i] == '\\':
			return step{}, "", errors.New(`brackets hold one name, in which ' is written \' and \ is written \\`)
		}
		name = append(name, s[i])
	}
	return step{}, "", errors.New("[' lacks its closing ']")
}

func parseIndex(s string) (_ step, rest string, _ error) {
	number, rest, closed := strings.Cut(s, "]")
	if !closed {
		return step{}, "", errors.New("[ lacks its closing ]")
	}
	index, err := strconv.Atoi(number)
	if err != nil {
		return step{}, "", fmt.Errorf("[%.20s] is not supported: brackets hold a whole number or a name in single quotes", number)
	}
	return step{index: index, isIndex: true}, rest, nil
}
