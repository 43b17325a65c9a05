package s3store_test

import (
	"context"
	"fmt"
	"log"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/freshet-db/freshet/store/s3store"
)

func ExampleNew() {
	// Without WithConfig, all this comes from the standard AWS variables.
	st, err := s3store.New(context.Background(), "s3://events/prod/", s3store.WithConfig(aws.Config{
		BaseEndpoint: aws.String("http://127.0.0.1:9000"),
		Credentials:  credentials.NewStaticCredentialsProvider("key", "secret", ""),
	}))
	if err != nil {
		log.Fatal(err)
	}
	defer st.Close()

	fmt.Println(st) // pass it to freshet.OpenStore
	// Output: s3://events/prod
}
