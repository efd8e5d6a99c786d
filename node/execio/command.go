package execio

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"qflow/internal/config"
	"qflow/internal/template"
	"qflow/xqueue"
)

// A Command is a program and the templates of its arguments.
type Command []argument

type argument struct {
	*template.Template
	// operand is set if no option can stand here: it follows "--", and no word
	// in between can have named another program.
	operand bool
}

// CommandType decodes a command from a config.
var CommandType = config.Type[Command]{Decode: decodeCommand, Schema: config.List(template.Type).Schema}

func decodeCommand(d *config.Decoder, v config.Value) (Command, bool) {
	if v.Kind() == config.StringKind {
		d.Invalid(v, `write the program and each argument as a list, such as ["wc", "-l"]; no shell splits it`)
		return nil, false
	}
	errorsBefore := d.ErrorCount()
	words, ok := config.List(config.Located(template.Type)).Decode(d, v)
	if !ok || d.ErrorCount() > errorsBefore {
		return nil, false
	}
	if len(words) == 0 || words[0].Value.String() == "" {
		d.Invalid(v, `name a program, as in ["wc", "-l"]`)
		return nil, false
	}
	var c Command
	for _, word := range words {
		if err := c.add(word.Value); err != nil {
			d.Errorf(word.Pos, "Command: %v", err)
		}
	}
	return c, d.ErrorCount() == errorsBefore
}

// ParseCommand reads a command from a command line. A script for an interpreter
// can have no fields, so there it stays as typed, with any ${name##pattern}.
func ParseCommand(words []string) (c Command, err error) {
	for i, word := range words {
		if c.expectsCode() {
			word = strings.ReplaceAll(word, "##", "####")
		}
		parsed, err := template.Parse(word)
		if err == nil {
			err = c.add(parsed)
		}
		if err != nil {
			return nil, fmt.Errorf("word %d of the command: %w", i+1, err)
		}
	}
	return c, nil
}

func (c *Command) add(word *template.Template) (err error) {
	constant, isConstant := word.Constant()
	afterDashes := constant == "--"
	if !isConstant {
		err = c.admitValue(word)
		afterDashes = len(*c) > 0 && (*c)[len(*c)-1].operand
	}
	*c = append(*c, argument{word, afterDashes})
	return err
}

// admitValue returns an error if the next argument, which has fields, would
// let a message choose what is run.
func (c Command) admitValue(next *template.Template) error {
	if len(c) == 0 {
		return errors.New("a message cannot choose the program: name it in full, and use a link for each program")
	}
	if start := next.Parts()[0].Literal; start == "-" || start == "--" {
		return errors.New(`a value cannot name an option: write the option in full, as in "--name=##name##"`)
	}
	if extension := strings.ToLower(filepath.Ext(c[0].String())); extension == ".bat" || extension == ".cmd" {
		return errors.New("a batch file would run its arguments as commands: read the value from QFLOW_PROPERTIES")
	}
	if c.expectsCode() {
		return errors.New(`a value in a script would be run as code: pass it as an argument, as in ["sh", "-c", "echo \"$1\"", "sh", "##name##"]`)
	}
	return nil
}

// codeOptions matches a well-known interpreter and its options, when the next
// argument is the code to run. The words are joined by NUL.
var codeOptions = regexp.MustCompile(`(?:^|[\x00/\\])(?:` +
	`(?:(?:a|ba|da|k|z|fi)?sh|python[0-9.]*)(?:\.exe)?(?:\x00[-+]\w+|\x00--[\w-]+|\x00pipefail)*\x00-[a-zA-Z]*c[a-z]*(?:\x00--)?|` +
	`(?:perl|ruby|node)(?:\.exe)?(?:\x00-[\w-]+)*\x00(?:-[a-z]*[eE]|--eval)|` +
	`(?i:(?:cmd|powershell|pwsh)(?:\.exe)?(?:\x00[^\x00]*)*\x00[-/](?:c|command)(?:\x00[^\x00]*)*))$`)

func (c Command) expectsCode() bool {
	var words []string
	for _, arg := range c {
		words = append(words, arg.String())
	}
	return codeOptions.MatchString(strings.Join(words, "\x00"))
}

// Fill returns the program and its arguments for a message.
func (c Command) Fill(m xqueue.Message) ([]string, error) {
	scope := &template.Scope{Message: m}
	args := make([]string, len(c))
	for i, arg := range c {
		filled, err := arg.fill(scope)
		if err != nil {
			return nil, fmt.Errorf("Command: %w", err)
		}
		args[i] = string(filled)
	}
	return args, nil
}

func (a argument) fill(scope *template.Scope) ([]byte, error) {
	// The field that decides how the argument starts: with its value, or, if that
	// is empty, with what follows. The author's own default may be an option.
	var leading *template.Field
	filled, err := a.Append(nil, scope, func(dst []byte, field *template.Field, value string) ([]byte, error) {
		if strings.Contains(value, "\x00") {
			return nil, fmt.Errorf("the value of %s has a NUL byte, which no argument can hold", field.Name)
		}
		if len(dst) == 0 {
			if leading = field; value != "" && value == field.Default {
				leading = nil
			}
		}
		return append(dst, value...), nil
	})
	if err == nil && leading != nil && !a.operand && bytes.HasPrefix(filled, []byte("-")) {
		return nil, fmt.Errorf(`with the value of %s an argument begins with "-", and would be read as an option; to allow it, put "--" just before it in Command`, leading.Name)
	}
	return filled, err
}
