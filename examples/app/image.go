package main

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	_ "image/gif"
	"image/jpeg"
	_ "image/png"
	"net/http"
)

const (
	maxPixels     = 50_000_000
	thumbnailSide = 240
)

// checkImage reads only the header. A small file can claim a size that would take gigabytes to decode.
func checkImage(original []byte) error {
	size, _, err := image.DecodeConfig(bytes.NewReader(original))
	if err != nil || size.Width == 0 || size.Height == 0 {
		return refusal{http.StatusUnsupportedMediaType, "That is not a JPEG, PNG or GIF image."}
	}
	if size.Width > maxPixels/size.Height {
		return refusal{http.StatusRequestEntityTooLarge, fmt.Sprintf("That image has over %d megapixels.", maxPixels/1_000_000)}
	}
	return nil
}

// thumbnail returns the image as a JPEG that fits a square of thumbnailSide.
func thumbnail(original []byte) ([]byte, error) {
	large, _, err := image.Decode(bytes.NewReader(original))
	if err != nil {
		return nil, err
	}
	from := large.Bounds()
	step := max(1, (max(from.Dx(), from.Dy())+thumbnailSide-1)/thumbnailSide)
	small := image.NewRGBA(image.Rect(0, 0, (from.Dx()+step-1)/step, (from.Dy()+step-1)/step))
	for y := range small.Rect.Dy() {
		for x := range small.Rect.Dx() {
			block := image.Rect(x*step, y*step, (x+1)*step, (y+1)*step)
			small.Set(x, y, mean(large, block.Add(from.Min).Intersect(from)))
		}
	}
	var encoded bytes.Buffer
	err = jpeg.Encode(&encoded, small, nil)
	return encoded.Bytes(), err
}

// mean returns the mean colour of a block of pixels, laid on white.
func mean(picture image.Image, block image.Rectangle) color.Color {
	var red, green, blue uint64
	for y := block.Min.Y; y < block.Max.Y; y++ {
		for x := block.Min.X; x < block.Max.X; x++ {
			r, g, b, alpha := picture.At(x, y).RGBA()
			white := 0xffff - alpha
			red, green, blue = red+uint64(r+white), green+uint64(g+white), blue+uint64(b+white)
		}
	}
	pixels := uint64(block.Dx() * block.Dy())
	return color.RGBA64{R: uint16(red / pixels), G: uint16(green / pixels), B: uint16(blue / pixels), A: 0xffff}
}
