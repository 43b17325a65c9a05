package server

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"net"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/freshet-db/freshet/internal/base/errs"
)

// checkToken refuses what no client could put in a header. It does not say where, since that is part of a secret.
func checkToken(token string) error {
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errs.Invalid("a token is one word of printable ASCII")
	}
	return nil
}

// writerKey marks the context of a call that may write, or else has the reason why it may not.
type writerKey struct{}

type permission struct{ refusal string }

// admit checks where a call comes from and its token. The context that it returns is for mayWrite.
func (g *guard) admit(ctx context.Context) (context.Context, error) {
	open := g.Token == "" && g.ReadToken == ""
	if local, encrypted := origin(ctx); !local && !g.Insecure && (open || !encrypted) {
		return nil, status.Error(codes.PermissionDenied, "the server takes calls from other machines only with TLS and a token")
	}
	given := tokenOf(ctx)
	writes, reads := matches(given, g.Token), matches(given, g.ReadToken)
	var p permission
	switch {
	case !open && !writes && !reads:
		return nil, status.Error(codes.Unauthenticated, `the token is missing or wrong; send the header "authorization: Bearer TOKEN"`)
	case !g.Write:
		p.refusal = "writes are off on this server"
	case reads:
		p.refusal = "the token is read-only"
	case header(ctx, atHeader) != "":
		p.refusal = "a tag or version is read-only; leave out the header " + atHeader
	}
	return context.WithValue(ctx, writerKey{}, p), nil
}

func mayWrite(ctx context.Context) error {
	if p, ok := ctx.Value(writerKey{}).(permission); !ok || p.refusal != "" {
		return status.Error(codes.PermissionDenied, p.refusal)
	}
	return nil
}

func origin(ctx context.Context) (local, encrypted bool) {
	p, ok := peer.FromContext(ctx)
	if !ok {
		return false, false
	}
	switch addr := p.Addr.(type) {
	case *net.TCPAddr:
		local = addr.IP.IsLoopback()
	case *net.UnixAddr:
		local = true
	}
	return local, p.AuthInfo != nil && encrypts(p.AuthInfo)
}

// encrypts is true of TLS, and of other credentials that say that they keep a connection private.
func encrypts(info credentials.AuthInfo) bool {
	common, ok := info.(interface {
		GetCommonAuthInfo() credentials.CommonAuthInfo
	})
	return ok && common.GetCommonAuthInfo().SecurityLevel == credentials.PrivacyAndIntegrity
}

// matches compares digests, so that the time shows nothing of a token's length either.
func matches(given, token string) bool {
	a, b := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(token))
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1 && token != ""
}

func header(ctx context.Context, name string) string {
	if values := metadata.ValueFromIncomingContext(ctx, name); len(values) > 0 {
		return values[0]
	}
	return ""
}

// tokenOf returns the token of a call, which may come as the password of any user.
func tokenOf(ctx context.Context) string {
	scheme, value, _ := strings.Cut(header(ctx, "authorization"), " ")
	switch strings.ToLower(scheme) {
	case "bearer":
		return value
	case "basic":
		pair, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(value, "=")) // a part of it matches no token
		_, password, _ := strings.Cut(string(pair), ":")
		return password
	}
	return ""
}

// asBearer returns the header that tells a driver what to send after its handshake: the token that it came with.
func asBearer(ctx context.Context) metadata.MD {
	token := tokenOf(ctx)
	if token == "" || checkToken(token) != nil { // so the server asks for none
		token = "none"
	}
	return metadata.Pairs("authorization", "Bearer "+token)
}
