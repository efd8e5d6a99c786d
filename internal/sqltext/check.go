package sqltext

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"qflow/internal/text"
)

// An Access is what some SQL is allowed to be.
type Access uint8

const (
	// Read is one statement that only reads. The connection enforces that for
	// tables; this check keeps a statement from lifting the restriction, and
	// from writing files.
	Read Access = iota
	// Write is any one statement.
	Write
	// Condition is what may follow WHERE.
	Condition
)

var readingVerbs = []string{"SELECT", "WITH", "VALUES", "TABLE", "SHOW", "EXPLAIN", "DESCRIBE", "DESC"}

// Check returns SQL that has no placeholders as a statement, if the access allows it.
func (d Dialect) Check(sql string, access Access) (Statement, error) {
	if strings.Contains(sql, hole) {
		return Statement{}, errNUL
	}
	tokens, err := d.parse(sql, access)
	var b Builder
	for _, t := range tokens {
		b.SQL(t.text)
	}
	return b.Statement(), err
}

var errNUL = errors.New("the statement has a NUL character: remove it")

// parse lexes and checks SQL. It drops what follows the last code.
func (d Dialect) parse(sql string, access Access) ([]token, error) {
	tokens, err := d.lex(strings.TrimPrefix(sql, text.BOM))
	if err != nil {
		return nil, err
	}
	for n := len(tokens); n > 0 && (tokens[n-1].kind == blank || tokens[n-1].is(";")); n-- {
		tokens = tokens[:n-1]
	}
	if len(tokens) == 0 {
		return nil, errors.New("there is no SQL in it")
	}
	var previous token
	depth := 0
	for _, t := range tokens {
		switch {
		case t.kind == blank:
			continue
		case t.is(";"):
			return nil, errors.New("only one statement may be run: remove what follows the semicolon")
		case t.is("("):
			depth++
		case t.is(")"):
			if depth--; depth < 0 {
				return nil, errors.New("a ) closes nothing: remove it")
			}
		// MySQL lets INTO touch a number before it.
		case access != Write && t.is("OUTFILE", "DUMPFILE") && strings.HasSuffix(strings.ToUpper(previous.text), "INTO"):
			return nil, errors.New("a query is read-only, so it cannot write a file")
		}
		previous = t
	}
	if depth > 0 {
		return nil, errors.New("a ( is never closed: add its )")
	}
	if first := slices.IndexFunc(tokens, func(t token) bool { return t.kind != blank && !t.is("(") }); access == Read && first >= 0 && !tokens[first].is(readingVerbs...) {
		return nil, fmt.Errorf(`a query is read-only, and starts with one of %s; to write, use the Operation "update"`, strings.Join(readingVerbs, ", "))
	}
	return tokens, nil
}
