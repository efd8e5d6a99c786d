//go:build linux

package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestPlainBodyIs64Bytes(t *testing.T) {
	if len(plainBody) != 64 {
		t.Errorf("it is %d", len(plainBody))
	}
}

func TestCheckerPassesOnlyRightAnswers(t *testing.T) {
	const seq = 7
	for _, w := range workloads {
		c, err := newChecker(w)
		if err != nil {
			t.Fatal(err)
		}
		check := func(header, body string) error {
			if err := c.quick(seq, []byte(header), []byte(body)); err != nil {
				return err
			}
			return c.full(seq, []byte(body))
		}
		header := fmt.Sprintf("NATS/1.0\r\nReturnCode: 0\r\nSQLResult: %d\r\n\r\n", w.sum())
		body := strings.ReplaceAll(string(w.answerBody()), blankStamp, "@0000000007")
		if err := check(header, body); err != nil {
			t.Errorf("%s: right answer: %v", w.name, err)
		}
		f := w.format
		for name, wrong := range map[string][2]string{
			"failure":       {strings.Replace(header, "Code: 0", "Code: 1", 1), body},
			"wrong sum":     {strings.Replace(header, "Result: ", "Result: 1", 1), body},
			"no headers":    {"", body},
			"stale stamp":   {header, strings.Replace(body, "@0000000007", "@0000000006", 1)},
			"no stamp":      {header, strings.Replace(body, "@0000000007", "", 1)},
			"changed field": {header, strings.Replace(body, "file3.log", "file4.log", 1)},
			"extra record":  {header, strings.TrimSuffix(body, f.close) + f.separator + f.record(1, "") + f.close},
			"cut short":     {header, body[:len(body)-1]},
			"trailing text": {header, body + "x"},
		} {
			if check(wrong[0], wrong[1]) == nil {
				t.Errorf("%s: %s passed", w.name, name)
			}
		}
	}
}
