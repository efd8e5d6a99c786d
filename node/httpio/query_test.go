package httpio

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/google/go-cmp/cmp"

	"qflow/xqueue"
)

// FuzzQuery holds the properties equal to what net/url reads, less the reserved ones.
func FuzzQuery(f *testing.F) {
	for _, query := range []string{"a=1&b=%20+&a=2", "a&=b&&c==", "qflow-path=x&Qflow%2DMap=y", "a=%zz"} {
		f.Add(query)
	}
	f.Fuzz(func(t *testing.T, query string) {
		props, err := propertiesOf(&http.Request{URL: &url.URL{RawQuery: query}})
		want, unread := url.ParseQuery(query)
		if unread != nil {
			return
		} else if err != nil {
			t.Fatal(err)
		}
		for name := range want {
			if name == "" || xqueue.IsReserved(name) {
				want.Del(name)
			}
		}
		got := url.Values{}
		for _, p := range props[:len(props)-2] { // the method and the path come last
			got.Add(p.Name, p.Value)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	})
}
