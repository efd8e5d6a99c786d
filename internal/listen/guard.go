package listen

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
)

// A guard keeps out callers without the token, and other pages in the
// operator's browser, which can reach loopback.
type guard struct {
	loopback bool
	names    []string
	// token is a digest, so that comparing it tells nothing of its length.
	token  *[sha256.Size]byte
	public func(*http.Request) bool
}

func newGuard(s Settings) guard {
	g := guard{public: s.Public, loopback: s.Address.loopback(), names: []string{"localhost", s.Address.host}}
	for _, host := range s.Hosts {
		g.names = append(g.names, nameIn(host))
	}
	if machine, err := os.Hostname(); err == nil && !g.loopback {
		g.names = append(g.names, machine)
	}
	if token := strings.TrimSpace(s.Token); token != "" {
		g.token = new(sha256.Sum256([]byte(token)))
	}
	return g
}

// admit reports whether a request may pass. If not, it has been answered.
func (g *guard) admit(w http.ResponseWriter, r *http.Request) bool {
	switch {
	case !g.ownHost(r.Host):
		http.Error(w, "the Host header is not a name of this listener: call it by its address, or add the name to its hosts", http.StatusForbidden)
	case fromAnotherPage(r) && !g.followsLink(r):
		http.Error(w, "a request from another site's page is refused", http.StatusForbidden)
	case !g.hasToken(r):
		w.Header().Set("WWW-Authenticate", `Bearer realm="qflow"`)
		http.Error(w, "the token is missing or wrong: send the header Authorization: Bearer TOKEN", http.StatusUnauthorized)
	default:
		return true
	}
	return false
}

// ownHost refuses a name that someone else's DNS may have pointed here. The
// port is free, since tunnels and containers change it.
func (g *guard) ownHost(hostPort string) bool {
	host := nameIn(hostPort)
	if slices.ContainsFunc(g.names, func(name string) bool { return strings.EqualFold(name, host) }) {
		return true
	}
	ip, err := netip.ParseAddr(host)
	return err == nil && (ip.IsLoopback() || !g.loopback)
}

// nameIn gives the name of a host that may be written with a port, or as a URL.
func nameIn(host string) string {
	if parsed, err := url.Parse(host); err == nil && parsed.Host != "" {
		host = parsed.Host
	}
	return strings.TrimSuffix((&url.URL{Host: host}).Hostname(), ".")
}

// followsLink is true of a click, on a dashboard say, that opens a public page
// in a tab. The page that had the link cannot read it.
func (g *guard) followsLink(r *http.Request) bool {
	return r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document" && g.public != nil && g.public(r)
}

// fromAnotherPage differs from [http.CrossOriginProtection] in refusing a GET
// too, since that may start work.
func fromAnotherPage(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" && site != "same-origin" && site != "none" {
		return true
	}
	origin := r.Header.Get("Origin")
	_, host, _ := strings.Cut(origin, "://")
	return origin != "" && !strings.EqualFold(host, r.Host)
}

func (g *guard) hasToken(r *http.Request) bool {
	if g.token == nil || g.public != nil && g.public(r) {
		return true
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	given := sha256.Sum256([]byte(strings.TrimSpace(token)))
	return subtle.ConstantTimeCompare(given[:], g.token[:]) == 1 && strings.EqualFold(scheme, "Bearer")
}
