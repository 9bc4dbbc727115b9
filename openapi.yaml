openapi: 3.1.0
info:
  title: petserve
  description: Probabilities, rankings, leaf counts and decisions from versioned models.
  version: 0.3.0
paths:
  /v1/models/{ref}/score:
    post:
      tags:
      - scoring
      summary: Class probabilities
      operationId: score
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ScoreReply'
            text/csv:
              schema:
                type: string
            text/tab-separated-values:
              schema:
                type: string
            application/vnd.apache.parquet:
              schema:
                type: string
            application/x-parquet:
              schema:
                type: string
            application/vnd.apache.arrow.stream:
              schema:
                type: string
            application/vnd.apache.arrow.file:
              schema:
                type: string
            application/x-ndjson:
              schema:
                type: string
            application/jsonl:
              schema:
                type: string
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '406':
          $ref: '#/components/responses/406'
        '408':
          $ref: '#/components/responses/408'
        '413':
          $ref: '#/components/responses/413'
        '415':
          $ref: '#/components/responses/415'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/ScoreRequest'
            example:
              rows:
              - age: 41
                income: 52000
                region: north
          text/csv:
            schema:
              type: string
          text/tab-separated-values:
            schema:
              type: string
          application/vnd.apache.parquet:
            schema:
              type: string
          application/x-parquet:
            schema:
              type: string
          application/vnd.apache.arrow.stream:
            schema:
              type: string
          application/vnd.apache.arrow.file:
            schema:
              type: string
          application/x-ndjson:
            schema:
              type: string
          application/jsonl:
            schema:
              type: string
      parameters:
      - name: ref
        in: path
        required: true
        schema:
          type: string
        description: NAME (its champion), NAME@ALIAS or NAME@v3.
        example: loans
      - name: id
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: keep
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: strict
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: rejects
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: priors
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: evidence
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: reasons
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: separator
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: encoding
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: decimal
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: date_order
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: missing
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: header_line
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: skip_first
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: skip_last
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: sheet
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: multiline
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: columns
        in: query
        description: For a body that is a table.
        schema:
          type: string
  /v1/models/{ref}/rank:
    post:
      tags:
      - scoring
      summary: Rows by one class's probability, best first
      operationId: rank
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RankReply'
            text/csv:
              schema:
                type: string
            text/tab-separated-values:
              schema:
                type: string
            application/vnd.apache.parquet:
              schema:
                type: string
            application/x-parquet:
              schema:
                type: string
            application/vnd.apache.arrow.stream:
              schema:
                type: string
            application/vnd.apache.arrow.file:
              schema:
                type: string
            application/x-ndjson:
              schema:
                type: string
            application/jsonl:
              schema:
                type: string
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '406':
          $ref: '#/components/responses/406'
        '408':
          $ref: '#/components/responses/408'
        '413':
          $ref: '#/components/responses/413'
        '415':
          $ref: '#/components/responses/415'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/RankRequest'
            example:
              rows:
              - age: 41
                income: 52000
                region: north
              class: bad
              top: 10
          text/csv:
            schema:
              type: string
          text/tab-separated-values:
            schema:
              type: string
          application/vnd.apache.parquet:
            schema:
              type: string
          application/x-parquet:
            schema:
              type: string
          application/vnd.apache.arrow.stream:
            schema:
              type: string
          application/vnd.apache.arrow.file:
            schema:
              type: string
          application/x-ndjson:
            schema:
              type: string
          application/jsonl:
            schema:
              type: string
      parameters:
      - name: ref
        in: path
        required: true
        schema:
          type: string
        description: NAME (its champion), NAME@ALIAS or NAME@v3.
        example: loans
      - name: id
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: keep
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: strict
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: rejects
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: priors
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: evidence
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: reasons
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: class
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: top
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: value
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: group
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: budget
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: cost
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: net
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: separator
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: encoding
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: decimal
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: date_order
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: missing
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: header_line
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: skip_first
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: skip_last
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: sheet
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: multiline
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: columns
        in: query
        description: For a body that is a table.
        schema:
          type: string
  /v1/models/{ref}/leaves:
    post:
      tags:
      - scoring
      summary: The leaves reached, with their counts
      operationId: leaves
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/LeavesReply'
            text/csv:
              schema:
                type: string
            text/tab-separated-values:
              schema:
                type: string
            application/vnd.apache.parquet:
              schema:
                type: string
            application/x-parquet:
              schema:
                type: string
            application/vnd.apache.arrow.stream:
              schema:
                type: string
            application/vnd.apache.arrow.file:
              schema:
                type: string
            application/x-ndjson:
              schema:
                type: string
            application/jsonl:
              schema:
                type: string
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '406':
          $ref: '#/components/responses/406'
        '408':
          $ref: '#/components/responses/408'
        '413':
          $ref: '#/components/responses/413'
        '415':
          $ref: '#/components/responses/415'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/LeavesRequest'
            example:
              rows:
              - age: 41
                income: 52000
                region: north
              rules: true
          text/csv:
            schema:
              type: string
          text/tab-separated-values:
            schema:
              type: string
          application/vnd.apache.parquet:
            schema:
              type: string
          application/x-parquet:
            schema:
              type: string
          application/vnd.apache.arrow.stream:
            schema:
              type: string
          application/vnd.apache.arrow.file:
            schema:
              type: string
          application/x-ndjson:
            schema:
              type: string
          application/jsonl:
            schema:
              type: string
      parameters:
      - name: ref
        in: path
        required: true
        schema:
          type: string
        description: NAME (its champion), NAME@ALIAS or NAME@v3.
        example: loans
      - name: id
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: keep
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: strict
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: rejects
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: priors
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: evidence
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: reasons
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: rules
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: correction
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: separator
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: encoding
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: decimal
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: date_order
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: missing
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: header_line
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: skip_first
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: skip_last
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: sheet
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: multiline
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: columns
        in: query
        description: For a body that is a table.
        schema:
          type: string
  /v1/models/{ref}/decide:
    post:
      tags:
      - scoring
      summary: The action under the stored policy or your own costs
      operationId: decide
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/DecideReply'
            text/csv:
              schema:
                type: string
            text/tab-separated-values:
              schema:
                type: string
            application/vnd.apache.parquet:
              schema:
                type: string
            application/x-parquet:
              schema:
                type: string
            application/vnd.apache.arrow.stream:
              schema:
                type: string
            application/vnd.apache.arrow.file:
              schema:
                type: string
            application/x-ndjson:
              schema:
                type: string
            application/jsonl:
              schema:
                type: string
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '406':
          $ref: '#/components/responses/406'
        '408':
          $ref: '#/components/responses/408'
        '413':
          $ref: '#/components/responses/413'
        '415':
          $ref: '#/components/responses/415'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/DecideRequest'
            example:
              rows:
              - age: 41
                income: 52000
                region: north
              costs:
                approve:
                  good: 0
                  bad: 5
                decline:
                  good: 1
                  bad: 0
              evidence: true
          text/csv:
            schema:
              type: string
          text/tab-separated-values:
            schema:
              type: string
          application/vnd.apache.parquet:
            schema:
              type: string
          application/x-parquet:
            schema:
              type: string
          application/vnd.apache.arrow.stream:
            schema:
              type: string
          application/vnd.apache.arrow.file:
            schema:
              type: string
          application/x-ndjson:
            schema:
              type: string
          application/jsonl:
            schema:
              type: string
      parameters:
      - name: ref
        in: path
        required: true
        schema:
          type: string
        description: NAME (its champion), NAME@ALIAS or NAME@v3.
        example: loans
      - name: id
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: keep
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: strict
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: rejects
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: priors
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: evidence
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: reasons
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: costs
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: capacity
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: separator
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: encoding
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: decimal
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: date_order
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: missing
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: header_line
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: skip_first
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: skip_last
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: sheet
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: multiline
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: columns
        in: query
        description: For a body that is a table.
        schema:
          type: string
  /health/live:
    get:
      tags:
      - health
      summary: Health Live
      operationId: health_live
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Health'
        '403':
          $ref: '#/components/responses/403'
        '503':
          $ref: '#/components/responses/503'
      parameters: []
      security: []
  /health/ready:
    get:
      tags:
      - health
      summary: Health Ready
      operationId: health_ready
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Health'
        '403':
          $ref: '#/components/responses/403'
        '503':
          $ref: '#/components/responses/503'
      parameters: []
      security: []
  /v2/health/live:
    get:
      tags:
      - v2
      summary: V2 Live
      operationId: v2_live
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Health'
        '403':
          $ref: '#/components/responses/403_v2'
        '503':
          $ref: '#/components/responses/503_v2'
      parameters: []
      security: []
  /v2/health/ready:
    get:
      tags:
      - v2
      summary: V2 Ready
      operationId: v2_ready
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Health'
        '403':
          $ref: '#/components/responses/403_v2'
        '503':
          $ref: '#/components/responses/503_v2'
      parameters: []
      security: []
  /metrics:
    get:
      tags:
      - health
      summary: Metrics
      operationId: metrics
      responses:
        '200':
          description: Successful Response
          content:
            text/plain:
              schema:
                type: string
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
      parameters: []
  /v1/models:
    get:
      tags:
      - models
      summary: List Models
      operationId: list_models
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ModelList'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
      parameters: []
  /v1/models/{ref}:
    get:
      tags:
      - models
      summary: Describe Model
      operationId: describe_model
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ModelDescription'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
      parameters:
      - name: ref
        in: path
        required: true
        schema:
          type: string
        description: NAME (its champion), NAME@ALIAS or NAME@v3.
        example: loans
  /v1/models/{ref}/report:
    get:
      tags:
      - models
      summary: Training Report
      operationId: training_report
      responses:
        '200':
          description: Successful Response
          content:
            text/html:
              schema:
                type: string
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
      parameters:
      - name: ref
        in: path
        required: true
        schema:
          type: string
        description: NAME (its champion), NAME@ALIAS or NAME@v3.
        example: loans
  /version:
    get:
      tags:
      - mlflow
      summary: Mlflow Version
      description: The version of MLflow that is installed, as its scoring server gives it.
      operationId: mlflow_version
      responses:
        '200':
          description: Successful Response
          content:
            text/plain:
              schema:
                type: string
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
      parameters: []
  /v1/models/{ref}/invocations:
    post:
      tags:
      - mlflow
      summary: Invoke
      operationId: invoke
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Predictions'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '406':
          $ref: '#/components/responses/406'
        '408':
          $ref: '#/components/responses/408'
        '413':
          $ref: '#/components/responses/413'
        '415':
          $ref: '#/components/responses/415'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Invocation'
            example:
              dataframe_records:
              - age: 41
                income: 52000
                region: north
          text/csv:
            schema:
              type: string
          text/tab-separated-values:
            schema:
              type: string
          application/vnd.apache.parquet:
            schema:
              type: string
          application/x-parquet:
            schema:
              type: string
          application/vnd.apache.arrow.stream:
            schema:
              type: string
          application/vnd.apache.arrow.file:
            schema:
              type: string
          application/x-ndjson:
            schema:
              type: string
          application/jsonl:
            schema:
              type: string
      parameters:
      - name: ref
        in: path
        required: true
        schema:
          type: string
        description: NAME (its champion), NAME@ALIAS or NAME@v3.
        example: loans
      - name: priors
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: strict
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: rejects
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: separator
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: encoding
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: decimal
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: date_order
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: missing
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: header_line
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: skip_first
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: skip_last
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: sheet
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: multiline
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: columns
        in: query
        description: For a body that is a table.
        schema:
          type: string
  /invocations:
    post:
      tags:
      - mlflow
      summary: Invoke Default Model
      operationId: invoke_default_model
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Predictions'
        '401':
          $ref: '#/components/responses/401'
        '403':
          $ref: '#/components/responses/403'
        '404':
          $ref: '#/components/responses/404'
        '406':
          $ref: '#/components/responses/406'
        '408':
          $ref: '#/components/responses/408'
        '413':
          $ref: '#/components/responses/413'
        '415':
          $ref: '#/components/responses/415'
        '422':
          $ref: '#/components/responses/422'
        '429':
          $ref: '#/components/responses/429'
        '503':
          $ref: '#/components/responses/503'
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Invocation'
            example:
              dataframe_records:
              - age: 41
                income: 52000
                region: north
          text/csv:
            schema:
              type: string
          text/tab-separated-values:
            schema:
              type: string
          application/vnd.apache.parquet:
            schema:
              type: string
          application/x-parquet:
            schema:
              type: string
          application/vnd.apache.arrow.stream:
            schema:
              type: string
          application/vnd.apache.arrow.file:
            schema:
              type: string
          application/x-ndjson:
            schema:
              type: string
          application/jsonl:
            schema:
              type: string
      parameters:
      - name: priors
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: strict
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: rejects
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: separator
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: encoding
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: decimal
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: date_order
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: missing
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: header_line
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: skip_first
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: skip_last
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: sheet
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: multiline
        in: query
        description: For a body that is a table.
        schema:
          type: string
      - name: columns
        in: query
        description: For a body that is a table.
        schema:
          type: string
  /v2:
    get:
      tags:
      - v2
      summary: V2 Server
      operationId: v2_server
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ServerMetadata'
        '401':
          $ref: '#/components/responses/401_v2'
        '403':
          $ref: '#/components/responses/403_v2'
        '404':
          $ref: '#/components/responses/404_v2'
        '429':
          $ref: '#/components/responses/429_v2'
        '503':
          $ref: '#/components/responses/503_v2'
      parameters: []
  /v2/models/{ref}:
    get:
      tags:
      - v2
      summary: V2 Metadata
      operationId: v2_metadata
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/TensorMetadata'
        '401':
          $ref: '#/components/responses/401_v2'
        '403':
          $ref: '#/components/responses/403_v2'
        '404':
          $ref: '#/components/responses/404_v2'
        '429':
          $ref: '#/components/responses/429_v2'
        '503':
          $ref: '#/components/responses/503_v2'
      parameters:
      - name: ref
        in: path
        required: true
        schema:
          type: string
        description: NAME (its champion), NAME@ALIAS or NAME@v3.
        example: loans
  /v2/models/{ref}/ready:
    get:
      tags:
      - v2
      summary: V2 Model Ready
      operationId: v2_model_ready
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ModelReady'
        '401':
          $ref: '#/components/responses/401_v2'
        '403':
          $ref: '#/components/responses/403_v2'
        '404':
          $ref: '#/components/responses/404_v2'
        '429':
          $ref: '#/components/responses/429_v2'
        '503':
          $ref: '#/components/responses/503_v2'
      parameters:
      - name: ref
        in: path
        required: true
        schema:
          type: string
        description: NAME (its champion), NAME@ALIAS or NAME@v3.
        example: loans
  /v2/models/{ref}/infer:
    post:
      tags:
      - v2
      summary: V2 Infer
      operationId: v2_infer
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/InferRequest'
            example:
              inputs:
              - name: age
                shape:
                - 1
                datatype: FP64
                data:
                - 41
              - name: income
                shape:
                - 1
                datatype: FP64
                data:
                - 52000
              - name: region
                shape:
                - 1
                datatype: BYTES
                data:
                - north
        required: true
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/InferReply'
            application/octet-stream: {}
        '401':
          $ref: '#/components/responses/401_v2'
        '403':
          $ref: '#/components/responses/403_v2'
        '404':
          $ref: '#/components/responses/404_v2'
        '406':
          $ref: '#/components/responses/406_v2'
        '408':
          $ref: '#/components/responses/408_v2'
        '413':
          $ref: '#/components/responses/413_v2'
        '415':
          $ref: '#/components/responses/415_v2'
        '422':
          $ref: '#/components/responses/422_v2'
        '429':
          $ref: '#/components/responses/429_v2'
        '503':
          $ref: '#/components/responses/503_v2'
      parameters:
      - name: ref
        in: path
        required: true
        schema:
          type: string
        description: NAME (its champion), NAME@ALIAS or NAME@v3.
        example: loans
  /v2/models/{ref}/versions/{version}:
    get:
      tags:
      - v2
      summary: V2 Version Metadata
      operationId: v2_version_metadata
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/TensorMetadata'
        '401':
          $ref: '#/components/responses/401_v2'
        '403':
          $ref: '#/components/responses/403_v2'
        '404':
          $ref: '#/components/responses/404_v2'
        '429':
          $ref: '#/components/responses/429_v2'
        '503':
          $ref: '#/components/responses/503_v2'
      parameters:
      - name: ref
        in: path
        required: true
        schema:
          type: string
        description: NAME (its champion), NAME@ALIAS or NAME@v3.
        example: loans
      - name: version
        in: path
        required: true
        schema:
          type: string
        description: A version's number.
        example: '1'
  /v2/models/{ref}/versions/{version}/ready:
    get:
      tags:
      - v2
      summary: V2 Version Model Ready
      operationId: v2_version_model_ready
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ModelReady'
        '401':
          $ref: '#/components/responses/401_v2'
        '403':
          $ref: '#/components/responses/403_v2'
        '404':
          $ref: '#/components/responses/404_v2'
        '429':
          $ref: '#/components/responses/429_v2'
        '503':
          $ref: '#/components/responses/503_v2'
      parameters:
      - name: ref
        in: path
        required: true
        schema:
          type: string
        description: NAME (its champion), NAME@ALIAS or NAME@v3.
        example: loans
      - name: version
        in: path
        required: true
        schema:
          type: string
        description: A version's number.
        example: '1'
  /v2/models/{ref}/versions/{version}/infer:
    post:
      tags:
      - v2
      summary: V2 Version Infer
      operationId: v2_version_infer
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/InferRequest'
            example:
              inputs:
              - name: age
                shape:
                - 1
                datatype: FP64
                data:
                - 41
              - name: income
                shape:
                - 1
                datatype: FP64
                data:
                - 52000
              - name: region
                shape:
                - 1
                datatype: BYTES
                data:
                - north
        required: true
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/InferReply'
            application/octet-stream: {}
        '401':
          $ref: '#/components/responses/401_v2'
        '403':
          $ref: '#/components/responses/403_v2'
        '404':
          $ref: '#/components/responses/404_v2'
        '406':
          $ref: '#/components/responses/406_v2'
        '408':
          $ref: '#/components/responses/408_v2'
        '413':
          $ref: '#/components/responses/413_v2'
        '415':
          $ref: '#/components/responses/415_v2'
        '422':
          $ref: '#/components/responses/422_v2'
        '429':
          $ref: '#/components/responses/429_v2'
        '503':
          $ref: '#/components/responses/503_v2'
      parameters:
      - name: ref
        in: path
        required: true
        schema:
          type: string
        description: NAME (its champion), NAME@ALIAS or NAME@v3.
        example: loans
      - name: version
        in: path
        required: true
        schema:
          type: string
        description: A version's number.
        example: '1'
components:
  schemas:
    CanaryShare:
      properties:
        version:
          type: integer
          title: Version
        share:
          type: number
          title: Share
          description: Its part of the scoring requests to the bare name.
        loaded:
          type: boolean
          title: Loaded
          description: If not, the champion answers in its place.
      additionalProperties: false
      type: object
      required:
      - version
      - share
      - loaded
      title: CanaryShare
    Constraints:
      properties:
        of_class:
          type: string
          title: Of Class
        increasing:
          items:
            type: string
          type: array
          title: Increasing
          default: []
        decreasing:
          items:
            type: string
          type: array
          title: Decreasing
          default: []
      type: object
      required:
      - of_class
      title: Constraints
      description: The constraints of a model with two classes, by the names of its class and features.
    ContributionRecord:
      properties:
        feature:
          type: string
          title: Feature
        value:
          anyOf:
          - type: string
          - type: number
          - type: 'null'
          title: Value
          description: The row's own. A long text is shortened.
        contribution:
          type: number
          title: Contribution
        words:
          anyOf:
          - items:
              type: string
            type: array
          - type: 'null'
          title: Words
          description: 'Only for a text: its main words that pushed this way.'
        code:
          anyOf:
          - type: string
          - type: 'null'
          title: Code
          description: The stored policy's reason code. Its features count as one reason.
        text:
          anyOf:
          - type: string
          - type: 'null'
          title: Text
          description: That code's words.
      additionalProperties: false
      type: object
      required:
      - feature
      - value
      - contribution
      title: ContributionRecord
    Coverage:
      properties:
        rows:
          type: integer
          title: Rows
        measured:
          type: integer
          title: Measured
        absent:
          type: integer
          title: Absent
          default: 0
        open:
          type: integer
          title: Open
          default: 0
        open_known:
          type: integer
          title: Open Known
          default: 0
        unseen:
          type: integer
          title: Unseen
          default: 0
        unseen_actions:
          items:
            type: string
          type: array
          title: Unseen Actions
          default: []
        young:
          type: integer
          title: Young
          default: 0
      type: object
      required:
      - rows
      - measured
      title: Coverage
      description: 'How many rows a verdict rests on, and which it could not see. As text, it says so.


        `measured` rows have an outcome that counts, and `absent` ones lack it beside them. `open` rows

        are in groups where only some outcomes are known, `open_known` of them. `unseen` rows are in

        groups with next to none, and got the `unseen_actions`. `young` rows are under the horizon.'
    DecideReply:
      properties:
        model:
          type: string
          title: Model
        version:
          type: integer
          title: Version
        checksum:
          type: string
          title: Checksum
        classes:
          items:
            type: string
          type: array
          title: Classes
        priors:
          anyOf:
          - additionalProperties:
              type: number
            type: object
          - type: 'null'
          title: Priors
        counts_are:
          anyOf:
          - type: string
          - type: 'null'
          title: Counts Are
          description: Training rows, or bootstrap draws.
        rejects:
          anyOf:
          - items:
              $ref: '#/components/schemas/RejectRecord'
            type: array
          - type: 'null'
          title: Rejects
          description: The bad rows, under that option. They have no results.
        warnings:
          anyOf:
          - items:
              type: string
            type: array
          - type: 'null'
          title: Warnings
          description: Remarks on how a table was read, and the warnings of unlisted rows.
        costs:
          anyOf:
          - additionalProperties:
              additionalProperties:
                anyOf:
                - type: number
                - $ref: '#/components/schemas/RowCost'
              type: object
            type: object
          - type: 'null'
          title: Costs
        capacity:
          anyOf:
          - additionalProperties:
              type: integer
            type: object
          - type: 'null'
          title: Capacity
          description: The rows that each was allowed.
        prices:
          anyOf:
          - additionalProperties:
              type: number
            type: object
          - type: 'null'
          title: Prices
          description: Added to capped actions when choosing; not in `expected_costs`.
        results:
          items:
            $ref: '#/components/schemas/DecideResult'
          type: array
          title: Results
      additionalProperties: false
      type: object
      required:
      - model
      - version
      - checksum
      - classes
      - results
      title: DecideReply
    DecideRequest:
      additionalProperties: false
      properties:
        rows:
          description: Each has every feature, by name; null is missing.
          items:
            additionalProperties:
              anyOf:
              - type: string
              - type: number
              - type: boolean
              - items:
                  type: string
                type: array
              - type: 'null'
            type: object
          title: Rows
          type: array
        id:
          anyOf:
          - type: string
          - type: 'null'
          default: null
          description: A column to copy into each result.
          title: Id
        keep:
          anyOf:
          - items:
              type: string
            type: array
          - type: 'null'
          default: null
          description: Further columns to copy into each result, under their own names.
          title: Keep
        strict:
          default: false
          description: Turn warnings into errors.
          title: Strict
          type: boolean
        rejects:
          default: false
          description: List the bad rows, and answer the rest.
          title: Rejects
          type: boolean
        priors:
          anyOf:
          - additionalProperties:
              type: number
            type: object
          - type: 'null'
          default: null
          description: The class frequencies where the model is used.
          title: Priors
        evidence:
          default: false
          description: Add the training data behind each answer, and an interval.
          title: Evidence
          type: boolean
        reasons:
          anyOf:
          - $ref: '#/components/schemas/Reasons'
          - type: 'null'
          default: null
          description: Add the features that moved each probability most.
        costs:
          anyOf:
          - additionalProperties:
              additionalProperties:
                oneOf:
                - type: number
                - $ref: '#/components/schemas/RowCost'
              type: object
            maxProperties: 100
            minProperties: 1
            propertyNames:
              maxLength: 100
              minLength: 1
            type: object
          - type: 'null'
          default: null
          description: 'Each action''s cost for each class. A gain is a negative cost. Default: the version''s
            stored

            policy.'
          title: Costs
        capacity:
          anyOf:
          - additionalProperties:
              type: number
            minProperties: 1
            type: object
          - type: 'null'
          default: null
          description: 'The most rows of this batch that an action may get: a share, or a count.'
          title: Capacity
      required:
      - rows
      title: DecideRequest
      type: object
    DecideResult:
      properties:
        index:
          type: integer
          title: Index
          description: The row's place in the request.
        id:
          anyOf:
          - {}
          - type: 'null'
          title: Id
          description: The row's value in the column `id`.
        kept:
          anyOf:
          - additionalProperties: true
            type: object
          - type: 'null'
          title: Kept
          description: The row's values in the columns of `keep`.
        decision_id:
          anyOf:
          - type: string
          - type: 'null'
          title: Decision Id
          description: Its record in the decision log, if that is on.
        probabilities:
          additionalProperties:
            type: number
          type: object
          title: Probabilities
          description: One for each class.
        points:
          anyOf:
          - type: number
          - type: 'null'
          title: Points
          description: If the stored policy gives them.
        grade:
          anyOf:
          - type: string
          - type: 'null'
          title: Grade
          description: If the stored policy has grades.
        evidence:
          anyOf:
          - $ref: '#/components/schemas/EvidenceRecord'
          - type: 'null'
          description: The training data behind the answer.
        reasons:
          anyOf:
          - $ref: '#/components/schemas/ReasonsRecord'
          - type: 'null'
          description: What moved the probability most.
        warnings:
          anyOf:
          - items:
              type: string
            type: array
          - type: 'null'
          title: Warnings
          description: The values that training did not prepare it for.
        action:
          type: string
          title: Action
          description: That of the first rule that holds, or else the cheapest within any capacity.
        rule:
          anyOf:
          - type: string
          - type: 'null'
          title: Rule
          description: The stored policy's rule that decided; null where the costs did.
        expected_costs:
          anyOf:
          - additionalProperties:
              type: number
            type: object
          - type: 'null'
          title: Expected Costs
          description: One for each action, unless the policy has no costs.
      additionalProperties: false
      type: object
      required:
      - index
      - probabilities
      - action
      title: DecideResult
    EvidenceRecord:
      properties:
        support:
          type: number
          title: Support
          description: The mean training count in the leaves reached.
        plausible_range:
          additionalProperties:
            prefixItems:
            - type: number
            - type: number
            type: array
            maxItems: 2
            minItems: 2
          type: object
          title: Plausible Range
        action_is_stable:
          anyOf:
          - type: boolean
          - type: 'null'
          title: Action Is Stable
      additionalProperties: false
      type: object
      required:
      - support
      - plausible_range
      title: EvidenceRecord
    FailedReload:
      properties:
        version:
          type: integer
          title: Version
        error:
          type: string
          title: Error
      additionalProperties: false
      type: object
      required:
      - version
      - error
      title: FailedReload
    FeatureDescription:
      properties:
        name:
          type: string
          title: Name
        kind:
          type: string
          enum:
          - numeric
          - categorical
          - date
          - text
          title: Kind
        categories:
          items:
            type: string
          type: array
          title: Categories
        has_missing:
          type: boolean
          title: Has Missing
          description: Whether it was ever missing in training.
      type: object
      required:
      - name
      - kind
      - categories
      - has_missing
      title: FeatureDescription
      description: What is published of a feature.
    Health:
      properties:
        live:
          type: boolean
          title: Live
        ready:
          type: boolean
          title: Ready
        degraded:
          type: boolean
          title: Degraded
          description: Trouble with its cache, decision log or keys.
          default: false
      additionalProperties: false
      type: object
      required:
      - live
      - ready
      title: Health
    InferReply:
      properties:
        model_name:
          type: string
          title: Model Name
        model_version:
          type: string
          title: Model Version
        id:
          anyOf:
          - type: string
          - type: 'null'
          title: Id
        parameters:
          additionalProperties:
            anyOf:
            - type: string
            - type: integer
          type: object
          title: Parameters
        outputs:
          items:
            $ref: '#/components/schemas/Tensor'
          type: array
          title: Outputs
      additionalProperties: false
      type: object
      required:
      - model_name
      - model_version
      - parameters
      - outputs
      title: InferReply
    InferRequest:
      properties:
        id:
          anyOf:
          - type: string
          - type: 'null'
          default: null
          title: Id
        parameters:
          anyOf:
          - additionalProperties: true
            type: object
          - type: 'null'
          default: null
          title: Parameters
        inputs:
          items:
            $ref: '#/components/schemas/InputTensor'
          minItems: 1
          title: Inputs
          type: array
        outputs:
          anyOf:
          - items:
              $ref: '#/components/schemas/RequestedOutput'
            type: array
          - type: 'null'
          default: null
          title: Outputs
      required:
      - inputs
      title: InferRequest
      type: object
    InputTensor:
      properties:
        name:
          title: Name
          type: string
        shape:
          items:
            minimum: 0
            type: integer
          maxItems: 2
          minItems: 1
          title: Shape
          type: array
        datatype:
          title: Datatype
          type: string
        parameters:
          anyOf:
          - additionalProperties: true
            type: object
          - type: 'null'
          default: null
          title: Parameters
        data:
          default: null
          title: Data
      required:
      - name
      - shape
      - datatype
      title: InputTensor
      type: object
    Invocation:
      description: Just one of the four kinds of data. Unknown keys are ignored, with a warning.
      properties:
        dataframe_split:
          anyOf:
          - $ref: '#/components/schemas/SplitFrame'
          - type: 'null'
          default: null
        dataframe_records:
          anyOf:
          - items:
              additionalProperties:
                anyOf:
                - type: string
                - type: number
                - type: boolean
                - items:
                    type: string
                  type: array
                - type: 'null'
              type: object
            type: array
          - type: 'null'
          default: null
          title: Dataframe Records
        instances:
          anyOf:
          - items:
              additionalProperties:
                anyOf:
                - type: string
                - type: number
                - type: boolean
                - items:
                    type: string
                  type: array
                - type: 'null'
              type: object
            type: array
          - type: 'null'
          default: null
          title: Instances
        inputs:
          anyOf:
          - items:
              additionalProperties:
                anyOf:
                - type: string
                - type: number
                - type: boolean
                - items:
                    type: string
                  type: array
                - type: 'null'
              type: object
            type: array
          - additionalProperties:
              items:
                anyOf:
                - type: string
                - type: number
                - type: boolean
                - items:
                    type: string
                  type: array
                - type: 'null'
              type: array
            type: object
          - type: 'null'
          default: null
          title: Inputs
        params:
          anyOf:
          - additionalProperties: true
            type: object
          - type: 'null'
          default: null
          description: '`priors`, `strict` and `rejects`.'
          title: Params
      title: Invocation
      type: object
    LeafRecord:
      properties:
        tree:
          type: integer
          title: Tree
        leaf:
          type: integer
          title: Leaf
        weight:
          type: number
          title: Weight
          description: The row's share; a tree's weights add up to 1.
        counts:
          additionalProperties:
            type: number
          type: object
          title: Counts
        adds:
          anyOf:
          - additionalProperties:
              type: number
            type: object
          - type: 'null'
          title: Adds
          description: To the log-probabilities, in a correction.
        rule:
          anyOf:
          - type: string
          - type: 'null'
          title: Rule
      additionalProperties: false
      type: object
      required:
      - tree
      - leaf
      - weight
      - counts
      title: LeafRecord
    LeavesReply:
      properties:
        model:
          type: string
          title: Model
        version:
          type: integer
          title: Version
        checksum:
          type: string
          title: Checksum
        classes:
          items:
            type: string
          type: array
          title: Classes
        priors:
          anyOf:
          - additionalProperties:
              type: number
            type: object
          - type: 'null'
          title: Priors
        counts_are:
          anyOf:
          - type: string
          - type: 'null'
          title: Counts Are
          description: Training rows, or bootstrap draws.
        rejects:
          anyOf:
          - items:
              $ref: '#/components/schemas/RejectRecord'
            type: array
          - type: 'null'
          title: Rejects
          description: The bad rows, under that option. They have no results.
        warnings:
          anyOf:
          - items:
              type: string
            type: array
          - type: 'null'
          title: Warnings
          description: Remarks on how a table was read, and the warnings of unlisted rows.
        results:
          items:
            $ref: '#/components/schemas/LeavesResult'
          type: array
          title: Results
      additionalProperties: false
      type: object
      required:
      - model
      - version
      - checksum
      - classes
      - results
      title: LeavesReply
    LeavesRequest:
      additionalProperties: false
      properties:
        rows:
          description: Each has every feature, by name; null is missing.
          items:
            additionalProperties:
              anyOf:
              - type: string
              - type: number
              - type: boolean
              - items:
                  type: string
                type: array
              - type: 'null'
            type: object
          title: Rows
          type: array
        id:
          anyOf:
          - type: string
          - type: 'null'
          default: null
          description: A column to copy into each result.
          title: Id
        keep:
          anyOf:
          - items:
              type: string
            type: array
          - type: 'null'
          default: null
          description: Further columns to copy into each result, under their own names.
          title: Keep
        strict:
          default: false
          description: Turn warnings into errors.
          title: Strict
          type: boolean
        rejects:
          default: false
          description: List the bad rows, and answer the rest.
          title: Rejects
          type: boolean
        priors:
          anyOf:
          - additionalProperties:
              type: number
            type: object
          - type: 'null'
          default: null
          description: The class frequencies where the model is used.
          title: Priors
        evidence:
          default: false
          description: Add the training data behind each answer, and an interval.
          title: Evidence
          type: boolean
        reasons:
          anyOf:
          - $ref: '#/components/schemas/Reasons'
          - type: 'null'
          default: null
          description: Add the features that moved each probability most.
        rules:
          default: false
          description: Add each leaf's rule.
          title: Rules
          type: boolean
        correction:
          default: false
          description: Add the correction's leaves.
          title: Correction
          type: boolean
      required:
      - rows
      title: LeavesRequest
      type: object
    LeavesResult:
      properties:
        index:
          type: integer
          title: Index
          description: The row's place in the request.
        id:
          anyOf:
          - {}
          - type: 'null'
          title: Id
          description: The row's value in the column `id`.
        kept:
          anyOf:
          - additionalProperties: true
            type: object
          - type: 'null'
          title: Kept
          description: The row's values in the columns of `keep`.
        decision_id:
          anyOf:
          - type: string
          - type: 'null'
          title: Decision Id
          description: Its record in the decision log, if that is on.
        probabilities:
          additionalProperties:
            type: number
          type: object
          title: Probabilities
          description: One for each class.
        points:
          anyOf:
          - type: number
          - type: 'null'
          title: Points
          description: If the stored policy gives them.
        grade:
          anyOf:
          - type: string
          - type: 'null'
          title: Grade
          description: If the stored policy has grades.
        evidence:
          anyOf:
          - $ref: '#/components/schemas/EvidenceRecord'
          - type: 'null'
          description: The training data behind the answer.
        reasons:
          anyOf:
          - $ref: '#/components/schemas/ReasonsRecord'
          - type: 'null'
          description: What moved the probability most.
        warnings:
          anyOf:
          - items:
              type: string
            type: array
          - type: 'null'
          title: Warnings
          description: The values that training did not prepare it for.
        leaves:
          items:
            $ref: '#/components/schemas/LeafRecord'
          type: array
          title: Leaves
          description: The leaves that the row reaches.
      additionalProperties: false
      type: object
      required:
      - index
      - probabilities
      - leaves
      title: LeavesResult
    ListedModel:
      properties:
        name:
          type: string
          title: Name
        aliases:
          additionalProperties:
            type: integer
          type: object
          title: Aliases
        versions:
          items:
            type: integer
          type: array
          title: Versions
      additionalProperties: false
      type: object
      required:
      - name
      - aliases
      - versions
      title: ListedModel
    MeasuredOn:
      properties:
        rows:
          type: integer
          title: Rows
        file:
          anyOf:
          - type: string
          - type: 'null'
          title: File
        hold_out:
          anyOf:
          - type: string
            enum:
            - random
            - group
            - time
          - type: 'null'
          title: Hold Out
          description: How they were held out; null if given apart.
        weight:
          anyOf:
          - type: string
          - type: 'null'
          title: Weight
          description: The column of row weights.
        group:
          anyOf:
          - type: string
          - type: 'null'
          title: Group
          description: The column that keeps rows together.
        reweighted_to_priors:
          type: boolean
          title: Reweighted To Priors
          default: false
        trained_on:
          anyOf:
          - type: boolean
          - type: 'null'
          title: Trained On
          description: Whether the model saw them; null if unknown.
        training_file:
          anyOf:
          - type: string
          - type: 'null'
          title: Training File
        training_rows:
          anyOf:
          - type: integer
          - type: 'null'
          title: Training Rows
        time:
          anyOf:
          - type: string
          - type: 'null'
          title: Time
          description: The column that orders the rows.
        period:
          anyOf:
          - prefixItems:
            - type: string
            - type: string
            type: array
            maxItems: 2
            minItems: 2
          - type: 'null'
          title: Period
          description: Their first and last time.
        training_period:
          anyOf:
          - prefixItems:
            - type: string
            - type: string
            type: array
            maxItems: 2
            minItems: 2
          - type: 'null'
          title: Training Period
          description: That of training.
        coverage:
          anyOf:
          - $ref: '#/components/schemas/Coverage'
          - type: 'null'
          description: Which outcomes were missing; null if none.
      type: object
      required:
      - rows
      title: MeasuredOn
      description: The rows that some metrics were measured on. As text, it is a sentence that says so.
    ModelDescription:
      properties:
        model:
          type: string
          title: Model
        version:
          type: integer
          title: Version
        checksum:
          type: string
          title: Checksum
        method:
          type: string
          title: Method
        classes:
          items:
            type: string
          type: array
          title: Classes
        schema:
          items:
            $ref: '#/components/schemas/FeatureDescription'
          type: array
          title: Schema
        trees:
          type: integer
          title: Trees
        leaves:
          type: integer
          title: Leaves
        correction_trees:
          type: integer
          title: Correction Trees
        derived_features:
          items:
            type: string
          type: array
          title: Derived Features
        constraints:
          anyOf:
          - $ref: '#/components/schemas/Constraints'
          - type: 'null'
        policy:
          anyOf:
          - additionalProperties: true
            type: object
          - type: 'null'
          title: Policy
        calibrated:
          type: boolean
          title: Calibrated
        counts_are:
          type: string
          title: Counts Are
          description: What the counts in the leaves are counts of.
        priors:
          anyOf:
          - additionalProperties:
              type: number
            type: object
          - type: 'null'
          title: Priors
          description: The class frequencies that it assumes.
        metrics:
          additionalProperties:
            type: number
          type: object
          title: Metrics
        measured_on:
          anyOf:
          - $ref: '#/components/schemas/MeasuredOn'
          - type: 'null'
          description: The rows behind the metrics, if any.
        horizon:
          anyOf:
          - type: string
          - type: 'null'
          title: Horizon
          description: How long after its decision an outcome is due.
        warnings:
          items:
            type: string
          type: array
          title: Warnings
          description: What training found suspect.
        example:
          additionalProperties: true
          type: object
          title: Example
          description: A valid request to score.
        ref:
          type: string
          title: Ref
        seconds_since_confirmed:
          type: number
          title: Seconds Since Confirmed
        failed_reload:
          anyOf:
          - $ref: '#/components/schemas/FailedReload'
          - type: 'null'
        canary:
          anyOf:
          - $ref: '#/components/schemas/CanaryShare'
          - type: 'null'
      type: object
      required:
      - model
      - version
      - checksum
      - method
      - classes
      - schema
      - trees
      - leaves
      - correction_trees
      - derived_features
      - constraints
      - policy
      - calibrated
      - counts_are
      - priors
      - metrics
      - measured_on
      - horizon
      - warnings
      - example
      - ref
      - seconds_since_confirmed
      - failed_reload
      - canary
      title: ModelDescription
      description: A version, and the state of the name that points to it.
    ModelList:
      properties:
        models:
          items:
            $ref: '#/components/schemas/ListedModel'
          type: array
          title: Models
        registry_up:
          type: boolean
          title: Registry Up
          description: If not, this is the last list that it gave.
      additionalProperties: false
      type: object
      required:
      - models
      - registry_up
      title: ModelList
    ModelReady:
      properties:
        name:
          type: string
          title: Name
        ready:
          type: boolean
          title: Ready
      additionalProperties: false
      type: object
      required:
      - name
      - ready
      title: ModelReady
    Predictions:
      properties:
        model:
          type: string
          title: Model
        version:
          type: integer
          title: Version
        checksum:
          type: string
          title: Checksum
        predictions:
          items:
            anyOf:
            - additionalProperties:
                type: number
              type: object
            - type: 'null'
          type: array
          title: Predictions
          description: Null for a reject.
        rejects:
          anyOf:
          - items:
              $ref: '#/components/schemas/RejectRecord'
            type: array
          - type: 'null'
          title: Rejects
        decision_ids:
          anyOf:
          - items:
              anyOf:
              - type: string
              - type: 'null'
            type: array
          - type: 'null'
          title: Decision Ids
          description: If the decision log is on.
        warnings:
          anyOf:
          - items:
              type: string
            type: array
          - type: 'null'
          title: Warnings
      additionalProperties: false
      type: object
      required:
      - model
      - version
      - checksum
      - predictions
      title: Predictions
    Problem:
      description: RFC 9457.
      properties:
        type:
          title: Type
          type: string
        title:
          title: Title
          type: string
        status:
          title: Status
          type: integer
        detail:
          title: Detail
          type: string
        row:
          anyOf:
          - type: integer
          - type: 'null'
          default: null
          title: Row
        column:
          anyOf:
          - type: string
          - type: 'null'
          default: null
          title: Column
      required:
      - type
      - title
      - status
      - detail
      title: Problem
      type: object
    RankReply:
      properties:
        model:
          type: string
          title: Model
        version:
          type: integer
          title: Version
        checksum:
          type: string
          title: Checksum
        classes:
          items:
            type: string
          type: array
          title: Classes
        priors:
          anyOf:
          - additionalProperties:
              type: number
            type: object
          - type: 'null'
          title: Priors
        counts_are:
          anyOf:
          - type: string
          - type: 'null'
          title: Counts Are
          description: Training rows, or bootstrap draws.
        rejects:
          anyOf:
          - items:
              $ref: '#/components/schemas/RejectRecord'
            type: array
          - type: 'null'
          title: Rejects
          description: The bad rows, under that option. They have no results.
        warnings:
          anyOf:
          - items:
              type: string
            type: array
          - type: 'null'
          title: Warnings
          description: Remarks on how a table was read, and the warnings of unlisted rows.
        class:
          type: string
          title: Class
        expected_hits:
          type: number
          title: Expected Hits
        last_place_tied:
          type: boolean
          title: Last Place Tied
          description: Whether a row left out equals one that is listed.
        expected_value:
          anyOf:
          - type: number
          - type: 'null'
          title: Expected Value
        budget:
          anyOf:
          - type: number
          - type: 'null'
          title: Budget
        expected_spend:
          anyOf:
          - type: number
          - type: 'null'
          title: Expected Spend
          description: What the listed rows cost.
        expected_return:
          anyOf:
          - type: number
          - type: 'null'
          title: Expected Return
          description: Their expected value, or else hits.
        shortfall_at_most:
          anyOf:
          - type: number
          - type: 'null'
          title: Shortfall At Most
          description: The most that another list could add to the return; 0 if it is the best.
        results:
          items:
            $ref: '#/components/schemas/RankResult'
          type: array
          title: Results
      additionalProperties: false
      type: object
      required:
      - model
      - version
      - checksum
      - classes
      - class
      - expected_hits
      - last_place_tied
      - results
      title: RankReply
    RankRequest:
      additionalProperties: false
      properties:
        rows:
          description: Each has every feature, by name; null is missing.
          items:
            additionalProperties:
              anyOf:
              - type: string
              - type: number
              - type: boolean
              - items:
                  type: string
                type: array
              - type: 'null'
            type: object
          title: Rows
          type: array
        id:
          anyOf:
          - type: string
          - type: 'null'
          default: null
          description: A column to copy into each result.
          title: Id
        keep:
          anyOf:
          - items:
              type: string
            type: array
          - type: 'null'
          default: null
          description: Further columns to copy into each result, under their own names.
          title: Keep
        strict:
          default: false
          description: Turn warnings into errors.
          title: Strict
          type: boolean
        rejects:
          default: false
          description: List the bad rows, and answer the rest.
          title: Rejects
          type: boolean
        priors:
          anyOf:
          - additionalProperties:
              type: number
            type: object
          - type: 'null'
          default: null
          description: The class frequencies where the model is used.
          title: Priors
        evidence:
          default: false
          description: Add the training data behind each answer, and an interval.
          title: Evidence
          type: boolean
        reasons:
          anyOf:
          - $ref: '#/components/schemas/Reasons'
          - type: 'null'
          default: null
          description: Add the features that moved each probability most.
        class:
          description: The class to rank by.
          title: Class
          type: string
        top:
          anyOf:
          - maximum: 9007199254740992
            minimum: 1
            type: integer
          - type: 'null'
          default: null
          description: Keep this many (in each group).
          title: Top
        value:
          anyOf:
          - type: string
          - type: 'null'
          default: null
          description: Rank by probability times this column.
          title: Value
        group:
          anyOf:
          - type: string
          - type: 'null'
          default: null
          description: Rank within each value of this column.
          title: Group
        budget:
          anyOf:
          - type: number
          - type: 'null'
          default: null
          description: List the rows with the most expected value that this buys.
          title: Budget
        cost:
          anyOf:
          - type: string
          - type: 'null'
          default: null
          description: The column of what each row costs.
          title: Cost
        net:
          default: false
          description: Subtract each row's cost from its expected value, and list only rows that gain.
          title: Net
          type: boolean
      required:
      - rows
      - class
      title: RankRequest
      type: object
    RankResult:
      properties:
        index:
          type: integer
          title: Index
          description: The row's place in the request.
        id:
          anyOf:
          - {}
          - type: 'null'
          title: Id
          description: The row's value in the column `id`.
        kept:
          anyOf:
          - additionalProperties: true
            type: object
          - type: 'null'
          title: Kept
          description: The row's values in the columns of `keep`.
        decision_id:
          anyOf:
          - type: string
          - type: 'null'
          title: Decision Id
          description: Its record in the decision log, if that is on.
        probabilities:
          additionalProperties:
            type: number
          type: object
          title: Probabilities
          description: One for each class.
        points:
          anyOf:
          - type: number
          - type: 'null'
          title: Points
          description: If the stored policy gives them.
        grade:
          anyOf:
          - type: string
          - type: 'null'
          title: Grade
          description: If the stored policy has grades.
        evidence:
          anyOf:
          - $ref: '#/components/schemas/EvidenceRecord'
          - type: 'null'
          description: The training data behind the answer.
        reasons:
          anyOf:
          - $ref: '#/components/schemas/ReasonsRecord'
          - type: 'null'
          description: What moved the probability most.
        warnings:
          anyOf:
          - items:
              type: string
            type: array
          - type: 'null'
          title: Warnings
          description: The values that training did not prepare it for.
        rank:
          type: integer
          title: Rank
          description: From 1, within the row's group.
        group:
          anyOf:
          - {}
          - type: 'null'
          title: Group
          description: The row's value in the column `group`.
        expected_value:
          anyOf:
          - type: number
          - type: 'null'
          title: Expected Value
          description: The probability times `value`, less `cost` under `net`.
        cost:
          anyOf:
          - type: number
          - type: 'null'
          title: Cost
          description: The row's value in the column `cost`.
      additionalProperties: false
      type: object
      required:
      - index
      - probabilities
      - rank
      title: RankResult
    Reasons:
      additionalProperties: false
      properties:
        class:
          description: The class whose probability to explain.
          title: Class
          type: string
        top:
          default: 3
          description: How many features to list.
          maximum: 9007199254740992
          minimum: 1
          title: Top
          type: integer
        direction:
          anyOf:
          - enum:
            - up
            - down
            type: string
          - type: 'null'
          default: null
          description: List only what raised the probability, or what lowered it.
          title: Direction
      required:
      - class
      title: Reasons
      type: object
    ReasonsRecord:
      properties:
        class:
          type: string
          title: Class
        base_rate:
          type: number
          title: Base Rate
        features:
          items:
            $ref: '#/components/schemas/ContributionRecord'
          type: array
          title: Features
        remainder:
          type: number
          title: Remainder
        uncalibrated:
          type: number
          title: Uncalibrated
          description: The base rate, contributions and remainder added up.
        adjustment:
          type: number
          title: Adjustment
          description: What calibration and priors add to `uncalibrated`, to give the probability.
      additionalProperties: false
      type: object
      required:
      - class
      - base_rate
      - features
      - remainder
      - uncalibrated
      - adjustment
      title: ReasonsRecord
    RejectRecord:
      properties:
        index:
          type: integer
          title: Index
          description: The row's place in the request.
        column:
          anyOf:
          - type: string
          - type: 'null'
          title: Column
          description: Its first bad column.
        reason:
          type: string
          title: Reason
        id:
          anyOf:
          - {}
          - type: 'null'
          title: Id
      additionalProperties: false
      type: object
      required:
      - index
      - reason
      title: RejectRecord
    RequestedOutput:
      properties:
        name:
          description: One of the outputs in the model's metadata.
          title: Name
          type: string
        parameters:
          anyOf:
          - additionalProperties: true
            type: object
          - type: 'null'
          default: null
          title: Parameters
      required:
      - name
      title: RequestedOutput
      type: object
    RowCost:
      properties:
        column:
          type: string
          title: Column
        times:
          type: number
          title: Times
          default: 1.0
        plus:
          type: number
          title: Plus
          default: 0.0
      additionalProperties: false
      type: object
      required:
      - column
      title: RowCost
      description: 'A cost that depends on the row: `times` its value in `column`, `plus` a constant.'
    ScoreReply:
      properties:
        model:
          type: string
          title: Model
        version:
          type: integer
          title: Version
        checksum:
          type: string
          title: Checksum
        classes:
          items:
            type: string
          type: array
          title: Classes
        priors:
          anyOf:
          - additionalProperties:
              type: number
            type: object
          - type: 'null'
          title: Priors
        counts_are:
          anyOf:
          - type: string
          - type: 'null'
          title: Counts Are
          description: Training rows, or bootstrap draws.
        rejects:
          anyOf:
          - items:
              $ref: '#/components/schemas/RejectRecord'
            type: array
          - type: 'null'
          title: Rejects
          description: The bad rows, under that option. They have no results.
        warnings:
          anyOf:
          - items:
              type: string
            type: array
          - type: 'null'
          title: Warnings
          description: Remarks on how a table was read, and the warnings of unlisted rows.
        results:
          items:
            $ref: '#/components/schemas/ScoreResult'
          type: array
          title: Results
      additionalProperties: false
      type: object
      required:
      - model
      - version
      - checksum
      - classes
      - results
      title: ScoreReply
    ScoreRequest:
      additionalProperties: false
      properties:
        rows:
          description: Each has every feature, by name; null is missing.
          items:
            additionalProperties:
              anyOf:
              - type: string
              - type: number
              - type: boolean
              - items:
                  type: string
                type: array
              - type: 'null'
            type: object
          title: Rows
          type: array
        id:
          anyOf:
          - type: string
          - type: 'null'
          default: null
          description: A column to copy into each result.
          title: Id
        keep:
          anyOf:
          - items:
              type: string
            type: array
          - type: 'null'
          default: null
          description: Further columns to copy into each result, under their own names.
          title: Keep
        strict:
          default: false
          description: Turn warnings into errors.
          title: Strict
          type: boolean
        rejects:
          default: false
          description: List the bad rows, and answer the rest.
          title: Rejects
          type: boolean
        priors:
          anyOf:
          - additionalProperties:
              type: number
            type: object
          - type: 'null'
          default: null
          description: The class frequencies where the model is used.
          title: Priors
        evidence:
          default: false
          description: Add the training data behind each answer, and an interval.
          title: Evidence
          type: boolean
        reasons:
          anyOf:
          - $ref: '#/components/schemas/Reasons'
          - type: 'null'
          default: null
          description: Add the features that moved each probability most.
      required:
      - rows
      title: ScoreRequest
      type: object
    ScoreResult:
      properties:
        index:
          type: integer
          title: Index
          description: The row's place in the request.
        id:
          anyOf:
          - {}
          - type: 'null'
          title: Id
          description: The row's value in the column `id`.
        kept:
          anyOf:
          - additionalProperties: true
            type: object
          - type: 'null'
          title: Kept
          description: The row's values in the columns of `keep`.
        decision_id:
          anyOf:
          - type: string
          - type: 'null'
          title: Decision Id
          description: Its record in the decision log, if that is on.
        probabilities:
          additionalProperties:
            type: number
          type: object
          title: Probabilities
          description: One for each class.
        points:
          anyOf:
          - type: number
          - type: 'null'
          title: Points
          description: If the stored policy gives them.
        grade:
          anyOf:
          - type: string
          - type: 'null'
          title: Grade
          description: If the stored policy has grades.
        evidence:
          anyOf:
          - $ref: '#/components/schemas/EvidenceRecord'
          - type: 'null'
          description: The training data behind the answer.
        reasons:
          anyOf:
          - $ref: '#/components/schemas/ReasonsRecord'
          - type: 'null'
          description: What moved the probability most.
        warnings:
          anyOf:
          - items:
              type: string
            type: array
          - type: 'null'
          title: Warnings
          description: The values that training did not prepare it for.
      additionalProperties: false
      type: object
      required:
      - index
      - probabilities
      title: ScoreResult
    ServerMetadata:
      properties:
        name:
          type: string
          title: Name
        version:
          type: string
          title: Version
        extensions:
          items:
            type: string
          type: array
          title: Extensions
      additionalProperties: false
      type: object
      required:
      - name
      - version
      - extensions
      title: ServerMetadata
    SplitFrame:
      properties:
        columns:
          anyOf:
          - items:
              type: string
            type: array
          - type: 'null'
          default: null
          title: Columns
        data:
          items:
            items:
              anyOf:
              - type: string
              - type: number
              - type: boolean
              - items:
                  type: string
                type: array
              - type: 'null'
            type: array
          title: Data
          type: array
      required:
      - data
      title: SplitFrame
      type: object
    Tensor:
      properties:
        name:
          type: string
          title: Name
        datatype:
          type: string
          title: Datatype
        shape:
          items:
            type: integer
          type: array
          title: Shape
        data:
          anyOf:
          - items:
              anyOf:
              - type: number
              - type: string
              - type: 'null'
            type: array
          - type: 'null'
          title: Data
        parameters:
          anyOf:
          - additionalProperties:
              type: integer
            type: object
          - type: 'null'
          title: Parameters
      additionalProperties: false
      type: object
      required:
      - name
      - datatype
      - shape
      title: Tensor
    TensorMetadata:
      properties:
        name:
          type: string
          title: Name
        versions:
          items:
            type: string
          type: array
          title: Versions
        platform:
          type: string
          title: Platform
        inputs:
          items:
            $ref: '#/components/schemas/Tensor'
          type: array
          title: Inputs
        outputs:
          items:
            $ref: '#/components/schemas/Tensor'
          type: array
          title: Outputs
        parameters:
          additionalProperties:
            type: string
          type: object
          title: Parameters
      additionalProperties: false
      type: object
      required:
      - name
      - versions
      - platform
      - inputs
      - outputs
      - parameters
      title: TensorMetadata
  responses:
    '401':
      description: No valid API key.
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
    '403':
      description: The key lacks a right; or there are no keys, and the host name is not local.
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
    '404':
      description: No such model, alias or version, for this key.
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
    '406':
      description: That answer has no form in the table format asked for.
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
    '408':
      description: The body took too long to arrive.
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
    '413':
      description: Past a limit on size or work.
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
    '415':
      description: An unknown content type or compression.
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
    '422':
      description: A bad row or option.
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
    '429':
      description: Past the key's rate. See Retry-After.
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
    '503':
      description: Not ready, the registry does not answer, or overloaded. See Retry-After.
      content:
        application/problem+json:
          schema:
            $ref: '#/components/schemas/Problem'
    401_v2:
      description: No valid API key.
      content:
        application/json:
          schema:
            $ref: '#/components/schemas/Problem'
    403_v2:
      description: The key lacks a right; or there are no keys, and the host name is not local.
      content:
        application/json:
          schema:
            $ref: '#/components/schemas/Problem'
    404_v2:
      description: No such model, alias or version, for this key.
      content:
        application/json:
          schema:
            $ref: '#/components/schemas/Problem'
    406_v2:
      description: That answer has no form in the table format asked for.
      content:
        application/json:
          schema:
            $ref: '#/components/schemas/Problem'
    408_v2:
      description: The body took too long to arrive.
      content:
        application/json:
          schema:
            $ref: '#/components/schemas/Problem'
    413_v2:
      description: Past a limit on size or work.
      content:
        application/json:
          schema:
            $ref: '#/components/schemas/Problem'
    415_v2:
      description: An unknown content type or compression.
      content:
        application/json:
          schema:
            $ref: '#/components/schemas/Problem'
    422_v2:
      description: A bad row or option.
      content:
        application/json:
          schema:
            $ref: '#/components/schemas/Problem'
    429_v2:
      description: Past the key's rate. See Retry-After.
      content:
        application/json:
          schema:
            $ref: '#/components/schemas/Problem'
    503_v2:
      description: Not ready, the registry does not answer, or overloaded. See Retry-After.
      content:
        application/json:
          schema:
            $ref: '#/components/schemas/Problem'
  securitySchemes:
    key:
      type: http
      scheme: bearer
security:
- key: []
- {}
