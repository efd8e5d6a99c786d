package secret

import (
	"encoding/json"
	"strings"
	"testing"

	"qflow/xqueue"
)

func TestMaskGoesByName(t *testing.T) {
	for names, want := range map[string]string{
		"Authorization Proxy-Authorization password DB_PASS X-Api-Key apiKey client_secret accessToken Cookie X-Auth jwt": Hidden,
		"author passenger bypass key Device": "value",
	} {
		for name := range strings.FieldsSeq(names) {
			if got := Mask(xqueue.Props(name, "value")).Get(name); got != want {
				t.Errorf("%s is shown as %q", name, got)
			}
		}
	}
}

var fieldCases = map[string]string{
	`postgres://ann:p@ss@db/shop`:                    `postgres://ann:***@db/shop`,
	`nats://a:one@x:4222,nats://b:two@y:4222`:        `nats://a:***@x:4222,nats://b:***@y:4222`,
	`http://host:8080/a@b?page=2&api_key=k1&n=3`:     `http://host:8080/a@b?page=2&api_key=***&n=3`,
	`{"user": "ann", "Password" : "a\"b", "n": 1}`:   `{"user": "ann", "Password" : "***", "n": 1}`,
	`{"tokens": 12, "secret": {"auth": "x"}}`:        `{"tokens": 12, "secret": {"auth": "***"}}`,
	`{"url": "/login?token=abc"}`:                    `{"url": "/login?token=***"}`,
	`<a token="t"><s:Password k="v">p</s:Password>`:  `<a token="***"><s:Password k="v">***</s:Password>`,
	`host=db password=p sslmode=disable`:             `host=db password=*** sslmode=disable`,
	`{"Cookie": ["a", "b"], "next": "c"}`:            `{"Cookie": ["***", "***"], "next": "c"}`,
	`{"password": 12345678, "token": ""}`:            `{"password": "***", "token": ""}`,
	`{"a": "{\"jwt\":\"x\\\"y\",\"pwd\":1}"}`:        `{"a": "{\"jwt\":\"***\",\"pwd\":\"***\"}"}`,
	`KeyError in {'token': 'abc', 'n': 'x'}`:         `KeyError in {'token': '***', 'n': 'x'}`,
	`the token is missing: nothing here is a secret`: `the token is missing: nothing here is a secret`,
}

func TestMaskFields(t *testing.T) {
	for text, want := range fieldCases {
		if got := MaskFields(text); got != want {
			t.Errorf("%s gives %s, want %s", text, got, want)
		}
	}
}

func TestSetHidesCredentialsWhereverTheyAre(t *testing.T) {
	t.Setenv("SOME_PASSWORD", "from-the-environment")
	t.Setenv("PWD", "/a/folder")
	known := Environment()
	known.AddProperties(xqueue.Props("Authorization", "Bearer abc/def", "token", "abc/def-longer", "secret", "short", "pwd", "1234567", "pass", `quo"ted`))
	const text = `abc/def abc%2Fdef abc/def-longer "quo\"ted" from-the-environment short 1234567 /a/folder`
	if got, want := known.Hide(text), `*** *** *** "***" *** short 1234567 /a/folder`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// A masked body is replayed, so it must still be what it was.
func FuzzMaskFieldsKeepsJSON(f *testing.F) {
	for text := range fieldCases {
		f.Add(text, "password")
	}
	f.Add("token=", "x")
	f.Add("'token':'", "'")
	f.Add("password:", "x")
	f.Add("<token>", "</token>")
	f.Fuzz(func(t *testing.T, value, name string) {
		document, _ := json.Marshal(map[string]any{name: value, "list": []string{value, name}})
		if masked := MaskFields(string(document)); !json.Valid([]byte(masked)) {
			t.Errorf("%s gives %s", document, masked)
		}
	})
}

func BenchmarkMaskFields(b *testing.B) {
	body := "[" + strings.Repeat(`{"key": "a1b2c3", "url": "http://host/a?page=2", "size": 12345, "owner": "ann"},`, 10_000) + `{"token": "x"}]`
	b.SetBytes(int64(len(body)))
	for b.Loop() {
		MaskFields(body)
	}
}
