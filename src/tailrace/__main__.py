from tailrace.cli.main import main

raise SystemExit(main())
