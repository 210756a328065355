package main

func Example() {
	main()
	// Output:
	// teapot, read from replica.db
	// kettle, read from primary.db
}
