package main

import (
	"bytes"
	"image"
	"image/color"
	"image/png"
	"io"
	"mime/multipart"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/laneway/laneway/scheduler/schedulertest"
)

const testToken = "a-token-for-the-dashboard"

// A site is the whole application: its web server, its tables and its queue.
type site struct {
	*schedulertest.Queue
	t      *testing.T
	app    *app
	mail   *fakeMail
	server *httptest.Server
}

func newSite(t *testing.T) *site {
	t.Parallel()
	q, mail := schedulertest.Open(t), new(fakeMail)
	a, err := newApp(t.Context(), q.DB, mail)
	require.NoError(t, err)
	q.Use(schedulerConfig(), a.handlers()...)

	routes, err := a.routes(testToken)
	require.NoError(t, err)
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	return &site{q, t, a, mail, server}
}

// A browser keeps its cookies, and follows redirects.
type browser struct {
	t      *testing.T
	base   string
	client http.Client
	header http.Header
}

type response struct {
	status int
	body   string
}

func newBrowser(t *testing.T, base string) *browser {
	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	return &browser{t, base, http.Client{Jar: jar, Transport: &http.Transport{DisableKeepAlives: true}}, http.Header{}}
}

func (s *site) visitor() *browser { return newBrowser(s.t, s.server.URL) }

func (s *site) signUp(email string) *browser {
	b := s.visitor()
	require.Equal(s.t, http.StatusOK, b.signUp(email).status)
	return b
}

func (b *browser) do(method, path, contentType string, body io.Reader) response {
	request, err := http.NewRequestWithContext(b.t.Context(), method, b.base+path, body)
	require.NoError(b.t, err)
	request.Header = b.header.Clone()
	request.Header.Set("Content-Type", contentType)
	answer, err := b.client.Do(request)
	require.NoError(b.t, err)
	defer answer.Body.Close()
	text, err := io.ReadAll(answer.Body)
	require.NoError(b.t, err)
	return response{answer.StatusCode, string(text)}
}

func (b *browser) get(path string) response { return b.do(http.MethodGet, path, "", nil) }

func (b *browser) signUp(email string) response {
	return b.do(http.MethodPost, "/signup", "application/x-www-form-urlencoded", strings.NewReader(url.Values{"email": {email}}.Encode()))
}

func (b *browser) upload(name string, content []byte) response {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	file, err := form.CreateFormFile("photo", name)
	require.NoError(b.t, err)
	_, err = file.Write(content)
	require.NoError(b.t, err)
	require.NoError(b.t, form.Close())
	return b.do(http.MethodPost, "/photos", form.FormDataContentType(), &body)
}

func redPNG(t *testing.T, width, height int) []byte {
	var encoded bytes.Buffer
	require.NoError(t, png.Encode(&encoded, image.NewPaletted(image.Rect(0, 0, width, height), color.Palette{color.RGBA{R: 255, A: 255}})))
	return encoded.Bytes()
}
