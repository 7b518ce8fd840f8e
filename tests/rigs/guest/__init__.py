"""The code that test_vm.py runs inside the virtual machine."""
