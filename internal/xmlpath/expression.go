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

// evaluate passes the value at a node to use: a *xpath.NodeIterator, a string, a float64 or a bool.
func (e *expression) evaluate(w *walk, at nodeID, use func(value any)) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case error:
			err = fmt.Errorf("the XPath %s cannot be evaluated: %w", e.source, cause)
		default:
			err = fmt.Errorf("the XPath %s cannot be evaluated: %v", e.source, cause)
		}
	}()
	compiled := e.compiled.Get().(*xpath.Expr)
	use(compiled.Evaluate(&navigator{walk: w, id: at}))
	e.compiled.Put(compiled)
	return nil
}

// try evaluates the expression on a document that holds next to nothing.
func (e *expression) try() (isNodeSet bool, err error) {
	s := newScanner("<a/>")
	defer s.release()
	if err := s.indexDocument(0); err != nil {
		return false, err
	}
	err = e.evaluate(newWalk(s), 0, func(value any) { _, isNodeSet = value.(*xpath.NodeIterator) })
	return isNodeSet, err
}

func (s *scanner) indexDocument(i int) error {
	s.indexing = true
	s.index.begin(s.src)
	defer s.index.finish()
	return s.document(i)
}

// outline returns an XPath without white space, and without what its quotes and predicates hold.
func outline(source string) string {
	var out []byte
	depth, quote := 0, byte(0)
	for _, c := range []byte(source) {
		switch {
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '"' || c == '\'':
			quote = c
		case c == '[':
			depth++
		case c == ']':
			depth--
		case depth == 0 && class[c]&space == 0:
			out = append(out, c)
		}
	}
	return string(out)
}
