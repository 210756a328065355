package main

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/laneway/laneway/scheduler/schedulertest"
)

func TestBadAddressesAreRefused(t *testing.T) {
	s := newSite(t)
	for _, email := range []string{"", "ada", "Ada <ada@example.com>", "ada@example.com\r\nBcc: bob@example.com", strings.Repeat("a", 5000) + "@example.com"} {
		require.Equal(t, http.StatusBadRequest, s.visitor().signUp(email).status, "%.40q", email)
	}
	schedulertest.RequireNotEnqueued(s.Queue, sendMail)
}

func TestBadUploadsAreRefused(t *testing.T) {
	s := newSite(t)
	ada := s.signUp("ada@example.com")
	for reason, content := range map[string][]byte{
		"not a JPEG":         []byte("<svg></svg>"),
		"over 20 MiB":        append(redPNG(t, 1, 1), make([]byte, maxUpload)...),
		"over 50 megapixels": []byte("GIF89a\xff\xff\xff\xff\x00\x00\x00"), // a header for 65535 by 65535
	} {
		require.Contains(t, ada.upload("bad", content).body, reason)
	}
	require.Equal(t, http.StatusForbidden, s.visitor().upload("red.png", redPNG(t, 1, 1)).status)

	_, err := s.DB.SQL().ExecContext(t.Context(), `
		WITH RECURSIVE up (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < ?) INSERT INTO photos (user_id, name) SELECT 1, 'old' FROM up`, maxPhotos)
	require.NoError(t, err)
	require.Contains(t, ada.upload("red.png", redPNG(t, 1, 1)).body, "Your album is full")
	schedulertest.RequireNotEnqueued(s.Queue, makeThumbnail)
}

func TestFileNamesStayText(t *testing.T) {
	page := newSite(t).signUp("ada@example.com").upload("<b>bold.png", redPNG(t, 1, 1)).body
	require.Contains(t, page, "&lt;b&gt;bold.png")
}

func TestAlbumsArePrivate(t *testing.T) {
	s := newSite(t)
	ada := s.signUp("ada@example.com")
	ada.upload("red.png", redPNG(t, 1, 1))
	s.Drain()
	require.Equal(t, http.StatusOK, ada.get("/photos/1/thumbnail").status)
	require.Equal(t, http.StatusNotFound, s.signUp("bob@example.com").get("/photos/1/thumbnail").status)
	require.Equal(t, http.StatusNotFound, s.visitor().get("/photos/1/thumbnail").status)

	ada.header.Set("Sec-Fetch-Site", "cross-site")
	require.Equal(t, http.StatusForbidden, ada.upload("red.png", redPNG(t, 1, 1)).status)
}

func TestDashboardNeedsItsToken(t *testing.T) {
	ada := newSite(t).signUp("ada@example.com")
	require.Equal(t, http.StatusUnauthorized, ada.get("/queue/api/jobs/1").status)
	ada.header.Set("Authorization", "Bearer "+testToken)
	require.Contains(t, ada.get("/queue/api/jobs/1").body, "send_mail")
}
