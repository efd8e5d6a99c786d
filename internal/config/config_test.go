package config

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

type service struct {
	Name, Mode, Password string
	Port                 int
	Fast                 bool
	Wait                 time.Duration
	Tags                 []string
	Labels               map[string]string
	Backups              []*service
}

func (s *service) declare(k *Keys) {
	var labels []Entry[string]
	Key(k, "Name", &s.Name, Name, "Its name.").Required()
	Key(k, "Mode", &s.Mode, Enum("read", "write"), "What it does.")
	Key(k, "Password", &s.Password, Enum("right"), "Its password.").Secret()
	Key(k, "Port", &s.Port, Int(1, 65535), "Its port.").Default("80")
	Key(k, "Fast", &s.Fast, Bool, "Whether it is.")
	Key(k, "Wait", &s.Wait, Duration, "How long.")
	Key(k, "Tags", &s.Tags, OrNull(OneOrList(String)), "Its tags.")
	Key(k, "Labels", &labels, Map(String), "Its labels.")
	Key(k, "Backups", &s.Backups, List(Referable(k, Object("a backup", (*service).declare), func(d *Decoder, name Value) Value {
		d.Invalid(name, "no such key")
		return Value{}
	})), "Its stand-ins.")
	k.Part()
	k.Check(func(*Decoder, Pos) {
		for _, label := range labels {
			if s.Labels == nil {
				s.Labels = map[string]string{}
			}
			s.Labels[label.Name] = label.Value
		}
	})
}

func decodeService(text string) (*service, *Decoder) {
	s, d := new(service), new(Decoder)
	if v := d.Parse("f", 1, []byte(text)); v.Kind() != Absent {
		d.Object(v, "a service", s.declare)
	}
	return s, d
}

const clean = `{"Name": "é",
 "Mode": "read", "Port": 8, "Fast": true, "Wait": 0.25,
 "Tags": ["a"], "Labels": {"a": "1", "A": "2"}, "Backups": [{"Name": "b"}]}`

var cleanService = &service{
	Name: "é", Mode: "read", Port: 8, Fast: true, Wait: 250 * time.Millisecond, Tags: []string{"a"},
	Labels: map[string]string{"a": "1", "A": "2"}, Backups: []*service{{Name: "b", Port: 80}},
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	replaced := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	utf16 := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(clean)
		return text
	}
	for name, text := range map[string]string{
		"clean":           clean,
		"BOM":             "\uFEFF" + clean,
		"CRLF":            replaced("\n", " // [\r\n\r\n"),
		"CR":              replaced("\n", " // \"\r"),
		"UTF-16LE":        utf16(unicode.LittleEndian),
		"UTF-16BE":        utf16(unicode.BigEndian),
		"comments":        "/* { */" + clean + "// no newline",
		"trailing commas": replaced("]", ",]", "}", ",}"),
		"letter case":     replaced("Name", "NAME", "Port", "port", "read", "Read"),
		"escapes":         replaced("é", `\u00e9`, "Port", `P\u006frt`),
		"all as text":     replaced("8", `" 8"`, "true", `"TRUE"`, "0.25", `"250ms"`),
		"numbers as such": replaced(`"1"`, "1"),
		"one for a list":  replaced(`["a"]`, `"a"`),
		"by name":         replaced(`[{"Name": "b"}]`, `["spare"], "Spare": {"Name": "b"}`),
	} {
		path := filepath.Join(t.TempDir(), "a file.json")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		s, d := new(service), new(Decoder)
		v, err := d.ReadFile(path)
		d.Object(v, "a service", s.declare)
		if diff := cmp.Diff(cleanService, s); err != nil || d.Err() != nil || diff != "" {
			t.Errorf("%s: %v %v\n%s", name, err, d.Err(), diff)
		}
	}
}

var faults = map[string]string{
	``:                            "f:1:1: the file is empty",
	`// nothing`:                  "the file ends early",
	`[]`:                          "f:1:1: want a service as an object in { }, not a list",
	"{\x00}\x00":                  "f:1:2: a NUL byte, as in UTF-16",
	"{\"é\xe9\": 1}":              "f:1:4: the byte 0xE9 is not UTF-8",
	`{"é": "^\d"}`:                `f:1:9: not valid JSON: this backslash begins no escape`,
	"{\"a\": \"x,\n\"b\": 1}":     "f:1:7: not valid JSON: this text has no closing quote",
	`{"a": "x`:                    "add the closing quote",
	"{\"a\": 1\r\n \"b\": 2}":     `f:2:2: not valid JSON: unexpected '"': add a comma`,
	`{"a" 1}`:                     "f:1:6: not valid JSON: unexpected '1': add a colon",
	"Name: a\nNode: []":           "f:1:1: not valid JSON: write one JSON object, which begins with {; YAML and other formats are not read",
	"---\nName: a":                "f:1:1: not valid JSON: write one JSON object, which begins with {; YAML and other formats are not read",
	`{a: 1}`:                      "f:1:2: not valid JSON: this is no number, true, false or null: write it in double quotes",
	`{“a”: 1}`:                    `f:1:2: not valid JSON: “ is no quote in JSON`,
	"# a\n{}":                     "f:1:1: not valid JSON: a comment begins with //",
	"{\n\"a\": [1,\n2}":           "f:3:2: not valid JSON: unexpected '}': close the [ of line 2",
	"{\n\"a\": [{},\n\"b\": 1}":   "f:3:4: not valid JSON: unexpected ':': close the [ of line 2",
	"{\"a\": 1\n\n":               "f:1:8: not valid JSON: the file ends early: close the { of line 1",
	`{} {}`:                       "f:1:4: not valid JSON: a second object",
	`{}, "a": 1}`:                 "f:1:3: not valid JSON: more follows",
	`{} /* `:                      "this comment does not end",
	`{"a": }`:                     "write a value here",
	`{}`:                          "f:1:1: a service lacks Name: add it. Its name.",
	`{"Name": " "}`:               `f:1:10: Name: " ": must not be empty`,
	`{"Name": null}`:              "Name: want a single value here, not null",
	`{"Name": "a", "name": "b"}`:  `f:1:15: the key "name" is repeated`,
	`{"Name": "a", "Prot": 1}`:    `f:1:15: unknown key "Prot" in a service; did you mean "Port"?`,
	`{"Name": "a", "zzzzzz": {}}`: "if it holds a part or a ruleset, list its name; else use one of Name, Mode",
	`{"Port": 1.5}`:               `Port: "1.5": write a whole number from 1 to 65535`,
	`{"Port": "8\n\n1"}`:          `Port: "8\n\n1": write a whole number`,
	`{"Fast": "yes"}`:             "write true or false",
	`{"Wait": 0}`:                 "must be above 0",
	`{"Wait": 1e999999999}`:       "ten years",
	`{"Wait": "NaN"}`:             "write seconds",
	`{"Wait": -1}`:                "write seconds",
	`{"Mode": "wirte"}`:           `did you mean "write"?`,
	`{"Labels": {"a":1,"a":2}}`:   `Labels: "a" is repeated`,
	`{"Backups": {}}`:             "Backups: want a list in [ ], not an object",
	`{"Backups": ["Port"]}`:       "no such key",
	`{"Backups": ["b", "b"]}`:     `"b" is listed twice`,
}

func TestEachFaultHasItsPlaceAndFix(t *testing.T) {
	for text, want := range faults {
		if _, d := decodeService(text); d.Err() == nil || !strings.Contains(d.Err().Error(), want) {
			t.Errorf("%q: got %v, want %q", text, d.Err(), want)
		}
	}
}

func TestAllErrorsComeAtOnceInOrder(t *testing.T) {
	_, d := decodeService("{\"Nme\": 1,\n\"Backups\": [{\"Name\": \"b\", \"Fast\": 2}],\n\"Port\": 0, \"site\": 1}")
	if got, want := regexp.MustCompile(`(?m)^f:\d+:\d+`).FindAllString(d.Err().Error(), -1), []string{"f:1:1", "f:1:2", "f:2:35", "f:3:9"}; !cmp.Equal(got, want) {
		t.Errorf("got %v, want errors at %v", d.Err(), want)
	}
	if got, want := d.Notes(), []string{"f:3:12: note: site is a QBroker key with no effect in qflow; you may remove it"}; !cmp.Equal(got, want) {
		t.Errorf("got notes %q", got)
	}
}

func TestSecretsAreNotQuoted(t *testing.T) {
	for _, value := range []string{`"hunter2"`, `hunter2`, `"hunter2\x"`, `"\xhunter2"`, "\"hunter2\n\""} {
		if _, d := decodeService(`{"Name": "a", "Password": ` + value + `}`); d.Err() == nil || strings.Contains(d.Err().Error(), "hunter") {
			t.Errorf("%s: got %v", value, d.Err())
		}
	}
}

func TestErrorsAreBoundedInNumberAndLength(t *testing.T) {
	_, d := decodeService(`{"Name": "a", "Tags": [` + strings.Repeat("[],", 5*maxProblems) + `]}`)
	if lines := strings.Split(d.Err().Error(), "\n"); len(lines) != maxProblems+1 || !strings.Contains(lines[maxProblems], "limit of 1000") {
		t.Errorf("got %d lines, ending in %s", len(lines), lines[len(lines)-1])
	}
	d = new(Decoder)
	d.Errorf(Pos{}, "%s: the fix", strings.Repeat("é", 1e5))
	if text := d.Err().Error(); len(text) > 2000 || !strings.HasSuffix(text, "the fix") {
		t.Errorf("got %d bytes", len(text))
	}
}

func TestNestingLimitIgnoresTextAndComments(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	brackets := strings.Repeat("[", 2*MaxDepth)
	for text, refused := range map[string]bool{
		nested(MaxDepth): false, nested(MaxDepth + 1): true,
		`"\"` + brackets + `"`: false, "1 //" + brackets: false, "/*/" + brackets + "*/ 1": false,
	} {
		var d Decoder
		if d.Parse("f", 1, []byte(text)); (d.Err() != nil) != refused {
			t.Errorf("%.10s (%d bytes): got %v", text, len(text), d.Err())
		}
	}
}

func TestTextOfADocument(t *testing.T) {
	for text, want := range map[string]string{
		`{"a": [1.10, "\u00e9"]}`:                      `{"a": [1.10, "\u00e9"]}`,
		"{\r\n  \"a\": [1.10, \"x y\",], // note\r\n}": `{"a":[1.10,"x y"]}`,
	} {
		if got := new(Decoder).Parse("f", 1, []byte(text)).Text(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestSchemaComesFromTheDeclaration(t *testing.T) {
	schema := ObjectSchema(func(k *Keys) {
		Key(k, "Port", new(int), Count, "Its port.").Default("80").Required()
	})
	const want = `{"type":["object"],"properties":{"Port":{"description":"Its port.","type":["integer","string"],"default":"80"}},` +
		`"additionalProperties":{"not":{}},"required":["Port"]}`
	if got, _ := json.Marshal(schema); string(got) != want {
		t.Errorf("got %s", got)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(clean)
	for text := range faults {
		f.Add(text)
	}
	placed := regexp.MustCompile(`^f:[1-9]\d*:[1-9]\d*: .+$|^stopped at the limit`)
	f.Fuzz(func(t *testing.T, text string) {
		if _, d := decodeService(text); d.Err() != nil {
			for line := range strings.SplitSeq(d.Err().Error(), "\n") {
				if !placed.MatchString(line) {
					t.Fatalf("an error has no place: %q", line)
				}
			}
		}
		var d Decoder
		v := d.Parse("f", 1, []byte(text))
		if v.Kind() >= ListKind && !json.Valid([]byte(v.Text())) {
			t.Fatalf("its text is not JSON: %q", v.Text())
		}
		if json.Valid([]byte(text)) && strings.Contains(fmt.Sprint(d.Err()), "not valid JSON") {
			t.Fatalf("plain JSON is refused: %v", d.Err())
		}
	})
}
