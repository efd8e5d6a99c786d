package xmlpath

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/antchfx/xpath"
)

// An expression is an XPath that the library evaluates.
type expression struct {
	source string
	// compiled holds copies, as one cannot be used by two goroutines at once.
	compiled sync.Pool
}

func compileExpression(source string) (*expression, error) {
	if strings.TrimSpace(source) == "" {
		return nil, errors.New("the XPath is empty; write one such as //Record")
	}
	if _, err := xpath.Compile(source); err != nil {
		return nil, fmt.Errorf("not an XPath (%w); write one such as //Record or /Result/Record[@state='up']", err)
	}
	// The library stops at the first thing that it cannot use, unless a closing bracket is due.
	for _, enclosed := range []string{"(" + source + ")", "*[" + source + "]"} {
		if _, err := xpath.Compile(enclosed); err != nil {
			return nil, errors.New("the XPath has something left over at its end; check its brackets and spaces")
		}
	}
	e := &expression{source: source}
	e.compiled.New = func() any { return xpath.MustCompile(source) }
	return e, nil
}

// evaluate passes the value at a node to use: a *xpath.NodeIterator, a string,
// a float64 or a bool. The library reports a fault by panic; see recoverFault.
func (e *expression) evaluate(w *walk, at nodeID, use func(value any)) {
	compiled := e.compiled.Get().(*xpath.Expr)
	w.context = navigator{walk: w, id: at}
	use(compiled.Evaluate(&w.context))
	e.compiled.Put(compiled)
}

// recoverFault, when deferred, turns a panic in the evaluation of an XPath into an error.
func recoverFault(source string, err *error) {
	switch cause := recover().(type) {
	case nil:
	case error:
		*err = fmt.Errorf("the XPath %s cannot be evaluated: %w", source, cause)
	default:
		*err = fmt.Errorf("the XPath %s cannot be evaluated: %v", source, cause)
	}
}

// try evaluates the expression on a document that holds next to nothing.
func (e *expression) try() (isNodeSet bool, err error) {
	defer recoverFault(e.source, &err)
	s := newScanner("<a/>")
	defer s.release()
	if err := s.indexDocument(0); err != nil {
		return false, err
	}
	e.evaluate(newWalk(s), 0, func(value any) { _, isNodeSet = value.(*xpath.NodeIterator) })
	return isNodeSet, nil
}

// skipToken returns the end of the part of an XPath that begins at i: a text
// in quotes, all that a bracket or a parenthesis encloses, or else one byte.
func skipToken(source string, i int) int {
	for depth := 0; i < len(source); {
		switch c := source[i]; c {
		case '"', '\'':
			i += 1 + max(0, strings.IndexByte(source[i+1:], c))
		case '[', '(':
			depth++
		case ']', ')':
			depth--
		}
		if i++; depth <= 0 {
			break
		}
	}
	return min(i, len(source))
}

// splitOutside cuts an XPath at each separator that nothing encloses.
func splitOutside(source string, separator byte) []string {
	var parts []string
	start := 0
	for i := 0; i < len(source); i = skipToken(source, i) {
		if source[i] == separator {
			parts, start = append(parts, strings.Trim(source[start:i], spaces)), i+1
		}
	}
	return append(parts, strings.Trim(source[start:], spaces))
}
