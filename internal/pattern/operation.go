package pattern

import (
	"crypto/md5"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"qflow/internal/config"
	"qflow/internal/decimal"
	"qflow/internal/javadate"
	"qflow/internal/text"
)

// An operation is the work of s//operation/e, on the whole text.
type operation func(string) (string, error)

// javaForm makes Go's URL form that of Java, which QBroker writes.
var javaForm = strings.NewReplacer("%2A", "*", "~", "%7E")

var functions = map[string]operation{
	"lower":  func(s string) (string, error) { return recase('L', s), nil },
	"upper":  func(s string) (string, error) { return recase('U', s), nil },
	"encode": func(s string) (string, error) { return javaForm.Replace(url.QueryEscape(s)), nil },
	"decode": url.QueryUnescape,
	"md5": func(s string) (string, error) {
		sum := md5.Sum(text.Bytes(s))
		return hex.EncodeToString(sum[:]), nil
	},
	"chop": func(s string) (string, error) {
		if line, found := strings.CutSuffix(s, "\n"); found {
			return strings.TrimSuffix(line, "\r"), nil
		}
		return s, nil
	},
	"abs": func(s string) (string, error) {
		n, err := readNumber(s)
		return n.Abs().String(), err
	},
	"time": func(string) (string, error) { return strconv.FormatInt(time.Now().UnixMilli(), 10), nil },
}

func compileOperation(source string) (operation, error) {
	operator, operand, _ := strings.Cut(source, "=")
	switch operator = strings.TrimSpace(operator); operator {
	case "+", "-", "*", "/", "%":
		return compileArithmetic(operator[0], operand)
	case "~", "#":
		return compileDate(operand, operator == "~")
	case ":":
		name := strings.TrimSpace(operand)
		if function := functions[strings.ToLower(name)]; function != nil {
			return function, nil
		}
		return nil, unsupported("the function", ":="+name, config.Suggest(name, slices.Sorted(maps.Keys(functions))))
	}
	return nil, unsupported("the expression", fmt.Sprintf("%#.40q", source), "begin it with one of += -= *= /= %= ~= #= :=")
}

func readNumber(s string) (decimal.Number, error) {
	n, err := decimal.Parse(s)
	if err != nil {
		return n, fmt.Errorf("%.40q is %w", s, err)
	}
	return n, nil
}

func isWhole(n decimal.Number) bool {
	_, fraction, _ := n.QuoRem(decimal.FromInt(1))
	return fraction.Sign() == 0
}

func compileArithmetic(operator byte, operand string) (operation, error) {
	right, err := readNumber(operand)
	if err != nil {
		return nil, fmt.Errorf("%w; write one after %c=", err, operator)
	}
	integers := !strings.Contains(operand, ".") && isWhole(right)
	return func(s string) (string, error) {
		left, err := readNumber(s)
		if err != nil {
			return "", err
		}
		if integers && !isWhole(left) {
			return "", fmt.Errorf("%.40q is not an integer; write %c=%s.0 to allow fractions", s, operator, right)
		}
		result, err := calculate(left, operator, right, integers)
		return result.String(), err
	}, nil
}

func calculate(left decimal.Number, operator byte, right decimal.Number, integers bool) (decimal.Number, error) {
	switch {
	case operator == '+':
		return left.Add(right), nil
	case operator == '-':
		return left.Sub(right), nil
	case operator == '*':
		return left.Mul(right), nil
	case operator == '/' && !integers:
		return left.Quo(right)
	}
	quotient, remainder, err := left.QuoRem(right)
	if operator == '/' {
		return quotient, err
	}
	return remainder, err
}

func compileDate(letters string, toMilliseconds bool) (operation, error) {
	pattern, err := javadate.Compile(letters)
	if err != nil {
		return nil, err
	}
	if toMilliseconds {
		return func(s string) (string, error) {
			t, err := pattern.Parse(s)
			if err != nil {
				return "", fmt.Errorf("%.40q is %w", s, err)
			}
			return strconv.FormatInt(t.UnixMilli(), 10), nil
		}, nil
	}
	return func(s string) (string, error) {
		milliseconds, err := strconv.ParseInt(strings.TrimSpace(s), 10, 64)
		if err != nil {
			return "", fmt.Errorf("%.40q is not a count of milliseconds: %w", s, errors.Unwrap(err))
		}
		return pattern.Format(time.UnixMilli(milliseconds)), nil
	}, nil
}
