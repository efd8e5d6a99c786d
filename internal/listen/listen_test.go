package listen

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func address(t *testing.T, text string) Address {
	a, err := ParseAddress(text)
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func TestOnlyLoopbackNeedsNoToken(t *testing.T) {
	for text, want := range map[string]string{"8080": "127.0.0.1:8080", " :8080": "127.0.0.1:8080", "LocalHost:1": "127.0.0.1:1", "[::1]:0": "[::1]:0"} {
		if a := address(t, text); a.String() != want || a.CheckToken("") != nil {
			t.Errorf("%q is %s: %v", text, a, a.CheckToken(""))
		}
	}
	for _, text := range []string{"0.0.0.0:80", "[::]:80", "192.0.2.1:80", "box.example:80"} {
		if a := address(t, text); a.CheckToken(" ") == nil || a.CheckToken("t") != nil {
			t.Errorf("%s does not need a token", text)
		}
	}
	for _, text := range []string{"", "localhost", "http://localhost:80", "65536", "-1", "::1", "a b:1"} {
		if a, err := ParseAddress(text); err == nil {
			t.Errorf("%q is %s", text, a)
		}
	}
}

func TestGuard(t *testing.T) {
	local := newGuard(Settings{Address: address(t, "80"), Hosts: []string{"proxy.example"}})
	wide := newGuard(Settings{Address: address(t, "0.0.0.0:80"), Token: "t\n"})
	for _, c := range []struct {
		guard        guard
		host, header string
		want         int
	}{
		{local, "127.0.0.1:80", "", 200},
		{local, "LOCALHOST:9000", "", 200},
		{local, "[::1]:80", "", 200},
		{local, "proxy.example", "Origin: https://proxy.example", 200},
		{local, "localhost", "Sec-Fetch-Site: none", 200},
		{local, "other.example:80", "", 403},
		{local, "localhost.other.example", "", 403},
		{local, "192.0.2.1", "", 403},
		{local, "", "", 403},
		{local, "localhost:80", "Origin: http://localhost:81", 403},
		{local, "localhost", "Origin: null", 403},
		{local, "localhost", "Sec-Fetch-Site: cross-site", 403},
		{local, "localhost", "Sec-Fetch-Site: same-site", 403},
		{wide, "192.0.2.1:80", "Authorization: bearer t", 200},
		{wide, "other.example", "Authorization: Bearer t", 403},
		{wide, "localhost", "", 401},
		{wide, "localhost", "Authorization: Bearer tt", 401},
		{wide, "localhost", "Authorization: Basic t", 401},
	} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
		name, value, _ := strings.Cut(c.header, ": ")
		r.Host, r.Header[name] = c.host, []string{value}
		if admitted := c.guard.admit(w, r); w.Code != c.want || admitted != (c.want == http.StatusOK) {
			t.Errorf("Host %q, %s: got %d, want %d", c.host, c.header, w.Code, c.want)
		}
	}
}

func serve(t *testing.T, at Address, owner, answer string) (*Listener, error) {
	l, err := Open(Settings{Address: at, Owner: owner}, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, answer) }))
	if err == nil {
		t.Cleanup(func() { l.Close() })
	}
	return l, err
}

func TestPortPassesOnlyAmongOneOwner(t *testing.T) {
	open := func(at Address, answer string) *Listener {
		l, err := serve(t, at, "flow", answer)
		if err != nil {
			t.Fatal(err)
		}
		return l
	}
	old := open(address(t, "0"), "old")
	at := old.Address()
	want := func(answer string) {
		t.Helper()
		response, err := http.Get("http://" + at.String())
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		if got, _ := io.ReadAll(response.Body); string(got) != answer {
			t.Errorf("got %q, want %q", got, answer)
		}
	}
	if _, err := serve(t, at, "admin", ""); err == nil || !strings.Contains(err.Error(), "cannot listen on "+at.String()) {
		t.Errorf("another owner got %v", err)
	}
	abandoned := open(at, "abandoned")
	want("abandoned")
	abandoned.Close()
	want("old")
	successor := open(at, "new")
	old.Close()
	want("new")

	silent, err := net.Dial("tcp", at.String())
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	successor.Close()
	if _, err := silent.Read(make([]byte, 1)); err == nil {
		t.Error("a silent connection was answered")
	}
	open(at, "again")
	want("again")
}

func FuzzAddress(f *testing.F) {
	for _, text := range []string{"8080", " LocalHost:0", "[::1]:80", "[fe80::1%eth0]:1", "a:b:c"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		address, err := ParseAddress(text)
		if err != nil {
			return
		}
		if again, err := ParseAddress(address.String()); err != nil || again != address {
			t.Errorf("%q read back as %q, %v", address, again, err)
		}
	})
}
