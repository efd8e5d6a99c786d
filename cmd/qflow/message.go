package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"qflow/internal/bounded"
	"qflow/internal/natswire"
	"qflow/xqueue"
)

// messageFlags are for a command whose arguments are SUBJECT [-H name=value]... [BODY].
type messageFlags struct {
	headers []string
}

func (f *messageFlags) declare(flags *pflag.FlagSet) {
	flags.StringArrayVarP(&f.headers, "header", "H", nil, "a property of the message, as `name=value`; may be repeated")
}

// read takes one or two arguments. Its subject and properties are fit to be sent.
func (f *messageFlags) read(cmd *cobra.Command, args []string) (subject string, m xqueue.Message, err error) {
	subject = args[0]
	if err := natswire.CheckSubject(subject); err != nil {
		return "", m, fmt.Errorf("cannot send to %.100q: %w", subject, err)
	}
	if m.Properties, err = parseHeaders(f.headers); err != nil {
		return "", m, usageError(cmd, err)
	}
	if len(args) > 1 {
		if m.Body, err = readBody(cmd, args[1]); err != nil {
			return "", m, fmt.Errorf("cannot read the body: %w", err)
		}
	}
	return subject, m, nil
}

// parseHeaders also takes "name: value", as curl does: no name can hold either sign.
func parseHeaders(headers []string) (xqueue.Properties, error) {
	var props xqueue.Properties
	for _, header := range headers {
		at := strings.IndexAny(header, "=:")
		if at < 0 {
			return nil, fmt.Errorf("-H %.100q has no value: write name=value", header)
		}
		value := header[at+1:]
		if header[at] == ':' {
			value = strings.TrimLeft(value, " ")
		}
		props = append(props, xqueue.Property{Name: header[:at], Value: value})
	}
	_, err := natswire.Header(props)
	return props, err
}

// readBody reads "-" as standard input, "@path" as that file, and anything else as itself.
func readBody(cmd *cobra.Command, arg string) ([]byte, error) {
	path, isFile := strings.CutPrefix(arg, "@")
	switch {
	case arg == "-" || arg == "@-":
		return bounded.Read(cmd.InOrStdin(), -1, nil)
	case !isFile:
		return []byte(arg), nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return bounded.Read(file, -1, nil)
}
