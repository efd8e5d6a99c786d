package database

import (
	"fmt"
	"strings"
	"testing"
)

func TestParseURI(t *testing.T) {
	for uri, want := range map[string]string{
		"postgresql://u:p%40ss@h:1/d?sslmode=require": "1 h:1 u p@ss map[sslmode:[require]] ",
		" JDBC:MySQL://h/d?user=u@v&password=p@\r\n":  "2 h u@v p@ map[] ",
		"mariadb://u@[::1]/d":                         "2 [::1] u  map[] ",
		"sqlite:///data/a b.db":                       "3    map[] /data/a b.db",
		"jdbc:sqlite:file:a.db":                       "3    map[] a.db",
	} {
		s, err := ParseURI(uri)
		user, password, options := s.login()
		if got := fmt.Sprintf("%d %s %s %s %v %s", s.Dialect, s.server.Host, user, password, options, s.path); err != nil || got != want {
			t.Errorf("%q: got %q, %v; want %q", uri, got, err, want)
		}
	}
}

// FuzzPassword holds that a password, however it is written into a URI, is
// never taken for a host, a database or an option, all of which errors show.
func FuzzPassword(f *testing.F) {
	for _, around := range [][2]string{{"", ""}, {"1/", ""}, {"1?", ""}, {"1#", ""}, {"@", "/"}, {"%", "@"}, {"1/?", ""}, {"@", "?"}} {
		f.Add(around[0], around[1])
	}
	const secret = "hunter2"
	f.Fuzz(func(t *testing.T, before, after string) {
		if strings.Contains(before+after, "=") {
			return // with user= in it, the URI may truly mean that
		}
		for _, scheme := range []string{"postgres", "mysql"} {
			s, err := ParseURI(scheme + "://user:" + before + secret + after + "@host/name")
			s.server.User = nil
			if shown := fmt.Sprint(s.server.String(), err); strings.Contains(shown, secret) {
				t.Fatalf("got %s", shown)
			}
		}
	})
}
